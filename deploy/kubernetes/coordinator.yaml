apiVersion: v1
kind: Namespace
metadata:
  name: polysect
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
# Whoever may create a Job can mount any Secret or volume of its namespace, so the agents have one to themselves.
apiVersion: v1
kind: Namespace
metadata:
  name: polysect-agents
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: coordinator
  namespace: polysect
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: launcher
  namespace: polysect-agents
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, get, delete]
  # A Secret belongs to its Job, and goes with it.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: launcher
  namespace: polysect-agents
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: launcher
subjects:
  - kind: ServiceAccount
    name: coordinator
    namespace: polysect
---
# The journal is SQLite, so this needs a block device and not NFS.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: state
  namespace: polysect
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 50Gi
---
apiVersion: v1
kind: Service
metadata:
  name: coordinator
  namespace: polysect
spec:
  selector:
    app.kubernetes.io/name: polysect-coordinator
  ports:
    - name: fleet
      port: 7311
      targetPort: fleet
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: coordinator
  namespace: polysect
spec:
  # A journal has one owner.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app.kubernetes.io/name: polysect-coordinator
  template:
    metadata:
      labels:
        app.kubernetes.io/name: polysect-coordinator
    spec:
      serviceAccountName: coordinator
      enableServiceLinks: false
      # So that the pod has a first process that reaps orphans.
      shareProcessNamespace: true
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 7311
        runAsGroup: 7311
        fsGroup: 7311
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: coordinator
          image: polysect-coordinator
          command: [polysect, coordinator]
          env:
            - { name: POLYSECT_LISTEN, value: "0.0.0.0:7311" }
            - { name: POLYSECT_METRICS_LISTEN, value: "0.0.0.0:7312" }
            - { name: POLYSECT_STATE_DIR, value: /var/lib/polysect/state }
            - { name: POLYSECT_POOLS, value: /etc/polysect/pools.toml }
            - { name: POLYSECT_LOG_FORMAT, value: json }
            - { name: HOME, value: /tmp }
          ports:
            - { name: fleet, containerPort: 7311 }
            - { name: metrics, containerPort: 7312 }
          # The kubelet's gRPC probe does not speak TLS.
          startupProbe:
            httpGet: { path: /metrics, port: metrics }
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 300
          readinessProbe:
            tcpSocket: { port: fleet }
          livenessProbe:
            httpGet: { path: /metrics, port: metrics }
            periodSeconds: 30
            timeoutSeconds: 10
          resources:
            requests: { cpu: 500m, memory: 1Gi }
            limits: { memory: 4Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - { name: state, mountPath: /var/lib/polysect }
            - { name: pools, mountPath: /etc/polysect, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: state
          persistentVolumeClaim: { claimName: state }
        - name: pools
          configMap: { name: pools, defaultMode: 0555 }
        - name: tmp
          emptyDir: {}
