# One model across a Kubernetes indexed Job. `completions` and the N of `--part auto/N` must agree, and the volume
# must be writable from several nodes (ReadWriteMany). A pod that is evicted resumes. An error that a retry cannot cure
# fails the Job at once.
apiVersion: batch/v1
kind: Job
metadata:
  name: togguf
spec:
  completionMode: Indexed
  completions: 16
  parallelism: 16
  backoffLimit: 32
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions:
          - type: DisruptionTarget
            status: "True"
      - action: FailJob # bad usage, or what togguf-pod found to be final
        onExitCodes:
          operator: In
          values: [2, 3]
  template:
    spec:
      restartPolicy: Never
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
      containers:
        - name: togguf
          image: togguf:0.2.0 # built from deploy/Dockerfile
          command: [togguf-pod]
          terminationMessagePolicy: FallbackToLogsOnError
          args:
            - convert
            - /models/DeepSeek-V3
            - --output=/models/DeepSeek-V3-Q4_K_M.gguf
            - --type=q4_k_m
            - --split-max-size=5G
            - --part=auto/16
          resources:
            limits:
              cpu: "16"
              memory: 2Gi
          volumeMounts:
            - name: models
              mountPath: /models
      volumes:
        - name: models
          persistentVolumeClaim:
            claimName: models
