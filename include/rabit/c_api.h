#pragma once

/* Rabit's C API; rabit.h has the meanings. An error ends the job, and then the process. */

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef unsigned long rbt_ulong;

bool RabitInit(int argc, char** argv);
bool RabitFinalize(void);

int RabitGetRank(void);
int RabitGetRingPrevRank(void);
int RabitGetWorldSize(void);
int RabitIsDistributed(void);
/* `capacity` includes the final zero, and `length` does not. */
void RabitGetProcessorName(char* name, rbt_ulong* length, rbt_ulong capacity);
void RabitTrackerPrint(const char* message);

/* Types, from 0: char, unsigned char, int, unsigned, long, unsigned long, float, double, long long,
   unsigned long long. Operations, from 0: max, min, sum, bitwise or. */
void RabitAllreduce(void* values, size_t count, int type, int op, void (*prepare)(void*),
                    void* argument);
void RabitBroadcast(void* data, rbt_ulong bytes, int root);
void RabitAllgather(void* values, size_t count, size_t own_begin, size_t own_count,
                    size_t previous_count, int type);

/* The results are valid until the next load. `local` may be null. */
int RabitLoadCheckPoint(char** global, rbt_ulong* global_bytes, char** local,
                        rbt_ulong* local_bytes);
void RabitCheckPoint(const char* global, rbt_ulong global_bytes, const char* local,
                     rbt_ulong local_bytes);
int RabitVersionNumber(void);

int RabitLinkTag(void);

#ifdef __cplusplus
}
#endif
