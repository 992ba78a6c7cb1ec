#!/bin/sh
# Makes one agent's Job, and the Secret with its token. Reads IMAGE, CPU, MEMORY, LIMIT_SECONDS and, optionally, GPUS.
set -eu
: "${IMAGE:?}" "${CPU:?}" "${MEMORY:?}" "${LIMIT_SECONDS:?}"
token=$(base64 -w 0 <"$POLYSECT_TOKEN_FILE")
label=${POLYSECT_LABEL:+"- { name: POLYSECT_LABEL, value: '$POLYSECT_LABEL' }"}
gpus=${GPUS:+", nvidia.com/gpu: $GPUS"}
toleration=${GPUS:+"{ key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }"}

# The Job comes first, so that the Secret is never without an owner. Its pod waits for the Secret.
uid=$(kubectl create --namespace polysect-agents --output 'jsonpath={.metadata.uid}' --filename - <<END
apiVersion: batch/v1
kind: Job
metadata:
  name: "$POLYSECT_NAME"
spec:
  # Whether a lost agent is replaced is for the coordinator to say.
  backoffLimit: 0
  ttlSecondsAfterFinished: 3600
  template:
    metadata:
      labels:
        app.kubernetes.io/name: polysect-agent
    spec:
      # On the Job, this would count the wait for a node too.
      activeDeadlineSeconds: $LIMIT_SECONDS
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      # So that the pod has a first process that reaps what steps leave behind.
      shareProcessNamespace: true
      tolerations: [$toleration]
      securityContext:
        runAsNonRoot: true
        runAsUser: 7311
        runAsGroup: 7311
        fsGroup: 7311
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: agent
          image: "$IMAGE"
          command: [polysect, agent]
          env:
            - { name: POLYSECT_NAME, value: "$POLYSECT_NAME" }
            - { name: POLYSECT_COORDINATOR, value: "$POLYSECT_COORDINATOR" }
            - { name: POLYSECT_SLOTS, value: "$POLYSECT_SLOTS" }
            - { name: POLYSECT_IDLE_EXIT, value: "$POLYSECT_IDLE_EXIT" }
            - { name: POLYSECT_PREEMPTIBLE, value: "$POLYSECT_PREEMPTIBLE" }
            - { name: POLYSECT_TOKEN_FILE, value: /run/polysect/token }
            - { name: POLYSECT_STATE_DIR, value: /var/lib/polysect/state }
            - { name: POLYSECT_LOG_FORMAT, value: json }
            $label
          resources:
            requests: { cpu: "$CPU" }
            limits: { memory: "$MEMORY"$gpus }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - { name: token, mountPath: /run/polysect, readOnly: true }
            - { name: home, mountPath: /var/lib/polysect }
      volumes:
        - name: token
          secret: { secretName: "$POLYSECT_NAME", defaultMode: 0440 }
        - name: home
          emptyDir: {}
END
)

kubectl create --namespace polysect-agents --filename - <<END
apiVersion: v1
kind: Secret
metadata:
  name: "$POLYSECT_NAME"
  ownerReferences:
    - { apiVersion: batch/v1, kind: Job, name: "$POLYSECT_NAME", uid: "$uid" }
immutable: true
data:
  token: "$token"
END
