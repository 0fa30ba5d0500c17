# Written by jenkins/kube_pods.py; docs/kubernetes.md says how to run it.
# It is what this command applies, less the Secret:
# dmlc-submit --cluster=kubernetes --jobname=cpu --num-workers=3 --kube-worker-image=treering:cpu --kube-volume=treering-test treering train --data table.csv --rounds 1000 --report run.json objective=binary:logistic subsample=0.8 eta=0.02
apiVersion: v1
kind: Service
metadata:
  name: cpu
  labels:
    app.kubernetes.io/name: treering
    app.kubernetes.io/instance: cpu
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: treering
    app.kubernetes.io/instance: cpu
  ports:
  - name: tracker
    port: 9091
---
apiVersion: batch/v1
kind: Job
metadata:
  name: cpu
  labels:
    app.kubernetes.io/name: treering
    app.kubernetes.io/instance: cpu
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 3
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
        app.kubernetes.io/instance: cpu
      annotations:
        sidecar.istio.io/inject: 'false'
    spec:
      subdomain: cpu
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
      containers:
      - name: worker
        image: "treering:cpu"
        command:
        - treering
        - train
        - "--data"
        - table.csv
        - "--rounds"
        - "1000"
        - "--report"
        - run.json
        - "objective=binary:logistic"
        - "subsample=0.8"
        - "eta=0.02"
        workingDir: /data
        env:
        - name: DMLC_TRACKER_URI
          value: cpu-0.cpu
        - name: DMLC_TRACKER_PORT
          value: "9091"
        - name: DMLC_NUM_WORKER
          value: "3"
        - name: DMLC_ROLE
          value: worker
        - name: TREERING_LOG_MILESTONES
          value: "1"
        - name: PYTHONUNBUFFERED
          value: "1"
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
              name: cpu
              key: token
        volumeMounts:
        - name: claim-0
          mountPath: /data
          readOnly: false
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
