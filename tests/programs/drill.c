/* Uses Rabit's C API from C. */

#include <rabit/c_api.h>
#include <string.h>

static void fill(void* value) { *(long*)value += RabitGetRank(); }

int main(int argc, char** argv) {
  RabitInit(argc, argv);
  char* global = NULL;
  char* local = NULL;
  rbt_ulong global_bytes = 0;
  rbt_ulong local_bytes = 0;
  long total = 0;
  long own = 0;
  int version = RabitLoadCheckPoint(&global, &global_bytes, &local, &local_bytes);
  if (version > 0) {
    memcpy(&total, global, global_bytes);
    memcpy(&own, local, local_bytes);
  }
  for (; version < 3; version = RabitVersionNumber()) {
    long sum = own;
    RabitAllreduce(&sum, 1, 4, 2, fill, &sum);
    total += sum;
    own += RabitGetRank();
    RabitCheckPoint((char*)&total, sizeof total, (char*)&own, sizeof own);
  }
  float slices[3] = {0};
  slices[RabitGetRank()] = (float)RabitGetRingPrevRank();
  RabitAllgather(slices, 3, (size_t)RabitGetRank(), 1, 1, 6);
  int root = RabitGetRank();
  RabitBroadcast(&root, sizeof root, 2);
  char name[2];
  rbt_ulong length = 0;
  RabitGetProcessorName(name, &length, sizeof name);

  char line[100];
  snprintf(line, sizeof line, "%ld %g%g%g %d %lu\n", total, slices[0], slices[1], slices[2], root,
           length);
  if (RabitGetRank() == 0) RabitTrackerPrint(line);
  RabitFinalize();
  return 0;
}
