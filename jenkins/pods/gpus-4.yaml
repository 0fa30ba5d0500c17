# Written by jenkins/kube_pods.py; docs/kubernetes.md says how to run it.
# It is what this command applies, less the Secret:
# dmlc-submit --cluster=kubernetes --jobname=gpus-4 --num-workers=1 --kube-worker-image=treering:cuda --kube-volume=treering-test --gpus-per-worker=4 --env=TREERING_TRANSPORT=nccl python classic.py train.txt test.txt
apiVersion: v1
kind: Service
metadata:
  name: gpus-4
  labels:
    app.kubernetes.io/name: treering
    app.kubernetes.io/instance: gpus-4
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: treering
    app.kubernetes.io/instance: gpus-4
  ports:
  - name: tracker
    port: 9091
---
apiVersion: batch/v1
kind: Job
metadata:
  name: gpus-4
  labels:
    app.kubernetes.io/name: treering
    app.kubernetes.io/instance: gpus-4
spec:
  completionMode: Indexed
  completions: 1
  parallelism: 1
  backoffLimitPerIndex: 3
  maxFailedIndexes: 0
  podFailurePolicy:
    rules:
    - action: Ignore
      onPodConditions:
      - type: DisruptionTarget
        status: 'True'
    - action: FailJob
      onExitCodes:
        containerName: worker
        operator: In
        values:
        - 2
  ttlSecondsAfterFinished: 86400
  template:
    metadata:
      labels:
        app.kubernetes.io/name: treering
        app.kubernetes.io/instance: gpus-4
      annotations:
        sidecar.istio.io/inject: 'false'
    spec:
      subdomain: gpus-4
      restartPolicy: Never
      shareProcessNamespace: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      tolerations:
      - key: nvidia.com/gpu
        operator: Exists
        effect: NoSchedule
      containers:
      - name: worker
        image: "treering:cuda"
        command:
        - python
        - classic.py
        - train.txt
        - test.txt
        workingDir: /data
        env:
        - name: DMLC_TRACKER_URI
          value: gpus-4-0.gpus-4
        - name: DMLC_TRACKER_PORT
          value: "9091"
        - name: DMLC_NUM_WORKER
          value: "1"
        - name: DMLC_ROLE
          value: worker
        - name: TREERING_LOG_MILESTONES
          value: "1"
        - name: TREERING_GPUS
          value: "4"
        - name: NCCL_ALGO
          value: Ring
        - name: PYTHONUNBUFFERED
          value: "1"
        - name: TREERING_TRANSPORT
          value: nccl
        - name: TREERING_REJOIN_TIMEOUT
          value: "1200"
        - name: DMLC_NUM_ATTEMPT
          valueFrom:
            fieldRef:
              fieldPath: "metadata.annotations['batch.kubernetes.io/job-index-failure-count']"
        - name: DMLC_TASK_ID
          valueFrom:
            fieldRef:
              fieldPath: "metadata.annotations['batch.kubernetes.io/job-completion-index']"
        - name: TREERING_TOKEN
          valueFrom:
            secretKeyRef:
              name: gpus-4
              key: token
        resources:
          limits:
            nvidia.com/gpu: "4"
        volumeMounts:
        - name: claim-0
          mountPath: /data
          readOnly: false
        - name: shm
          mountPath: /dev/shm
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
      volumes:
      - name: claim-0
        persistentVolumeClaim:
          claimName: treering-test
          readOnly: false
      - name: shm
        emptyDir:
          medium: Memory
