# The part of a cert-manager installation that matters to docs/tutorial.md: one flag of its controller.
# This is for the sandbox only. No Deployment runs there; the stand-in reads the flag and acts as cert-manager would.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cert-manager-stand-in
  namespace: default
spec:
  replicas: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: cert-manager
  template:
    metadata:
      labels:
        app.kubernetes.io/name: cert-manager
    spec:
      containers:
        - name: cert-manager-controller
          image: cert-manager-controller
          args:
            - --enable-certificate-owner-ref=true
