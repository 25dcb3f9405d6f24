# It needs a secret `matcher` with MATCHER_API_KEY and, for a pool, MATCHER_POOL.
# It serves the starter model: for your own, copy its folder into the image and set MATCHER_MODEL.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: matcher
spec:
  selector:
    matchLabels: {app: matcher}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  template:
    metadata:
      labels: {app: matcher}
    spec:
      automountServiceAccountToken: false
      # A Service named matcher would otherwise set MATCHER_PORT to a URL.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: matcher
          image: reply-matcher:cpu
          envFrom:
            - secretRef: {name: matcher}
          env:
            - {name: MATCHER_THREADS, value: "1"}
          ports:
            - {name: http, containerPort: 8000}
          resources:
            # For the gpu image, add the limit `nvidia.com/gpu: 1` and raise the memory to 4Gi.
            requests: {cpu: "1", memory: 768Mi}
            limits: {memory: 1Gi}
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            # The Service needs a moment to stop sending requests here.
            preStop:
              exec: {command: [sleep, "5"]}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata:
  name: matcher
spec:
  selector: {app: matcher}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: matcher
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: matcher}
  minReplicas: 2
  maxReplicas: 40
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 60}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: matcher
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: matcher}
