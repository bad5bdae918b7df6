# job.yaml from one bucket to another, with no shared volume. The secret `s3` holds the AWS_* variables, and the scratch
# has room for three splits. A pod that starts again keeps the splits that were uploaded.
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
            - s3://checkpoints/DeepSeek-V3
            - --output=s3://quantized/DeepSeek-V3-Q4_K_M.gguf
            - --type=q4_k_m
            - --split-max-size=5G
            - --part=auto/16
            - --scratch=/scratch
          envFrom:
            - secretRef:
                name: s3
          resources:
            limits:
              cpu: "16"
              memory: 2Gi
          volumeMounts:
            - name: scratch
              mountPath: /scratch
      volumes:
        - name: scratch
          emptyDir:
            sizeLimit: 20G
