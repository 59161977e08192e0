# One daemon with one card. Before applying it, set the image, the folder of keys
# and the network in `allow`. It needs NVIDIA's device plugin.
#
# A job lives in the daemon that took it, and Curio keeps one connection, so give
# each Curio node a daemon of its own instead of raising `replicas`.
apiVersion: v1
kind: ConfigMap
metadata:
  name: kiln
data:
  kiln.toml: |
    [daemon]
    listen = "0.0.0.0:9820"
    status_listen = "0.0.0.0:9821"
    # Where Curio and Prometheus run. The probes are open to everyone.
    allow = ["10.0.0.0/8", "127.0.0.1"]
    drain_timeout = "60s"

    [srs]
    param_cache = "/params"
    preload = ["winning-32g", "wpost-32g", "porep-32g"]

    [gpus]
    backend = "cuda"

    [logging]
    format = "json"
    timeline = false
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kiln
spec:
  replicas: 1
  strategy:
    type: Recreate # the new pod needs the old one's card
  selector:
    matchLabels:
      app: kiln
  template:
    metadata:
      labels:
        app: kiln
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9821"
    spec:
      terminationGracePeriodSeconds: 90 # longer than drain_timeout
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: kiln
          image: kiln:dev
          args: ["daemon", "--config", "/etc/kiln/kiln.toml"]
          ports:
            - name: grpc
              containerPort: 9820
            - name: http
              containerPort: 9821
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            periodSeconds: 5 # only a frozen front fails it, since the daemon replaces its prover itself
            timeoutSeconds: 5
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests:
              cpu: "8"
              memory: 40Gi # what proving takes, and a key cache of up to 1/8 of the limit; see `kiln plan`
            limits:
              memory: 120Gi # the rest is page cache for the keys; the daemon's budget follows this
              nvidia.com/gpu: 1
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: ["ALL"]
          volumeMounts:
            - name: config
              mountPath: /etc/kiln
              readOnly: true
            - name: params
              mountPath: /params
              readOnly: true
            - name: cache
              mountPath: /var/cache/kiln
      volumes:
        - name: config
          configMap:
            name: kiln
        - name: params
          hostPath:
            path: /data/zk/params
            type: Directory
        - name: cache
          persistentVolumeClaim:
            claimName: kiln-cache
---
# The keys' digests and the driver's compiled kernels. Without them each new pod would
# hash 100 GiB of keys before it is ready.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: kiln-cache
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 2Gi
---
apiVersion: v1
kind: Service
metadata:
  name: kiln
spec:
  publishNotReadyAddresses: true # calls are taken while it starts, drains or has no prover
  selector:
    app: kiln
  ports:
    - name: grpc
      port: 9820
      targetPort: grpc
    - name: http
      port: 9821
      targetPort: http
