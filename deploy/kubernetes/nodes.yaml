# Any node can be any player's gateway, so one address serves for all of them.
apiVersion: v1
kind: Service
metadata:
  name: play
spec:
  type: LoadBalancer
  # Failed logins are counted by the player's address, which this keeps.
  externalTrafficPolicy: Local
  selector: { app: marchland-node }
  ports:
    - { name: play, port: 443, targetPort: play }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: node
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: marchland-node }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: node
spec:
  # No `replicas`, so that an apply does not undo `kubectl scale`.
  # A new node holds its lease before an old one drains.
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  minReadySeconds: 10
  selector:
    matchLabels: { app: marchland-node }
  template:
    metadata:
      labels: { app: marchland-node }
    spec:
      # A node drains for up to 25 s.
      terminationGracePeriodSeconds: 40
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 65534
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app: marchland-node }
      containers:
        - name: node
          image: marchland
          args:
            - node
            - --listen=0.0.0.0:7410
            # The name of a Deployment's pod does not resolve.
            - --advertise=$(POD_IP):7410
            - --coordinators=coordinator-0.coordinator:7400,coordinator-1.coordinator:7400,coordinator-2.coordinator:7400
            - --runners=$(CORES)
            - --play-listen=0.0.0.0:7420
            - --play-tls-cert=/keys/play/tls.crt
            - --play-tls-key=/keys/play/tls.key
          envFrom:
            - configMapRef: { name: settings }
            - configMapRef: { name: node-settings }
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: { fieldPath: status.podIP }
            - name: CORES
              valueFrom:
                resourceFieldRef: { resource: requests.cpu }
          ports:
            - { name: https, containerPort: 7410 }
            - { name: play, containerPort: 7420 }
          livenessProbe:
            httpGet: { path: /healthz, port: https, scheme: HTTPS }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: https, scheme: HTTPS }
            periodSeconds: 2
          # No CPU limit: throttling stops every thread, the one that renews the lease included.
          resources:
            requests: { cpu: "2", memory: 512Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: member, mountPath: /keys/member, readOnly: true }
            - { name: play-tls, mountPath: /keys/play, readOnly: true }
      volumes:
        - name: member
          secret: { secretName: member, defaultMode: 0440 }
        - name: play-tls
          secret: { secretName: play-tls, defaultMode: 0440 }
