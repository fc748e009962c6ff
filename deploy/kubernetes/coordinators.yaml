# An id is not the pod's ordinal, because a pod whose disk is lost must come back under a new one.
apiVersion: v1
kind: ConfigMap
metadata:
  name: coordinator-ids
data:
  coordinator-0.toml: |
    id = 1
  coordinator-1.toml: |
    id = 2
  coordinator-2.toml: |
    id = 3
---
# No coordinator is ready until it has found the others, so their names must resolve before that.
apiVersion: v1
kind: Service
metadata:
  name: coordinator
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: { app: marchland-coordinator }
  ports:
    - { name: https, port: 7400 }
---
# For API clients and the dashboard: ready coordinators only.
apiVersion: v1
kind: Service
metadata:
  name: api
spec:
  selector: { app: marchland-coordinator }
  ports:
    - { name: https, port: 7400 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: coordinator
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: marchland-coordinator }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: coordinator
spec:
  serviceName: coordinator
  replicas: 3
  # In order, the first would wait for ever for a quorum.
  podManagementPolicy: Parallel
  minReadySeconds: 10
  selector:
    matchLabels: { app: marchland-coordinator }
  template:
    metadata:
      labels: { app: marchland-coordinator }
    spec:
      # A coordinator waits up to 20 s for nodes that are draining.
      terminationGracePeriodSeconds: 40
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 65534
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: { app: marchland-coordinator }
      containers:
        - name: coordinator
          image: marchland
          args:
            - coordinator
            - --config=/etc/marchland/$(POD_NAME).toml
            - --listen=0.0.0.0:7400
            - --advertise=$(POD_NAME).coordinator:7400
            - --peers=1=coordinator-0.coordinator:7400,2=coordinator-1.coordinator:7400,3=coordinator-2.coordinator:7400
            - --data=/var/lib/marchland/data
          envFrom:
            - configMapRef: { name: settings }
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: { fieldPath: metadata.name }
          ports:
            - { name: https, containerPort: 7400 }
          # A start replays the log, which takes longer as the world grows.
          startupProbe:
            httpGet: { path: /healthz, port: https, scheme: HTTPS }
            periodSeconds: 2
            failureThreshold: 900
          livenessProbe:
            httpGet: { path: /healthz, port: https, scheme: HTTPS }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: https, scheme: HTTPS }
            periodSeconds: 2
          resources:
            requests: { cpu: 500m, memory: 512Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /var/lib/marchland }
            - { name: ids, mountPath: /etc/marchland, readOnly: true }
            - { name: member, mountPath: /keys/member, readOnly: true }
      volumes:
        - name: ids
          configMap: { name: coordinator-ids }
        - name: member
          secret: { secretName: member, defaultMode: 0440 }
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 20Gi }
