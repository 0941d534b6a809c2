# One extraction as an indexed Job, for Kubernetes 1.29 or later. Each pod does one shard.
# Set the image and the claim, then: kubectl create -f cluster/kubernetes.yaml
apiVersion: batch/v1
kind: Job
metadata:
  generateName: denseflow-
spec:
  completionMode: Indexed
  completions: 16 # the number of shards, as in --shard below
  parallelism: 4 # the GPUs in use at a time
  backoffLimitPerIndex: 3 # a pod that is tried again resumes
  podFailurePolicy:
    rules:
      - action: Ignore # an eviction does not count as a try
        onPodConditions: [{ type: DisruptionTarget, status: "True" }]
      - action: FailIndex # some videos are unreadable, and the others are done
        onExitCodes: { operator: In, values: [1] }
      - action: FailJob # wrong usage
        onExitCodes: { operator: In, values: [2] }
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: denseflow
          image: denseflow # built from the Dockerfile, and pushed to your registry
          args:
            - extract
            - videos
            - --out=flow
            - --short-side=256
            - --archive=tar
            - --device=cuda
            - --shard=$(JOB_COMPLETION_INDEX)/16
            - --report=reports/$(JOB_COMPLETION_INDEX).jsonl
          env:
            # Without `video`, the GPU's video decoders cannot be used.
            - { name: NVIDIA_DRIVER_CAPABILITIES, value: "compute,utility,video" }
          workingDir: /data
          resources:
            limits: { nvidia.com/gpu: 1, cpu: 16, memory: 4Gi }
          volumeMounts:
            - { name: data, mountPath: /data }
      volumes:
        - name: data
          persistentVolumeClaim:
            claimName: datasets # must be ReadWriteMany
