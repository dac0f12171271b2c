# A long-lived CA, and a serving certificate signed by it, for k3k-gate in the namespace k3k-gate.
# A self-signed serving certificate would change caBundle on each renewal, before the pods see it.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: k3k-gate-self-signed, namespace: k3k-gate}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: k3k-gate-ca, namespace: k3k-gate}
spec:
  isCA: true
  commonName: k3k-gate CA
  secretName: k3k-gate-ca
  duration: 87600h
  # With the same key, a renewed CA still vouches for the certificate being served.
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {name: k3k-gate-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: k3k-gate-ca, namespace: k3k-gate}
spec:
  ca: {secretName: k3k-gate-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: k3k-gate, namespace: k3k-gate}
spec:
  secretName: k3k-gate-serving
  dnsNames: [k3k-gate.k3k-gate.svc]
  usages: [digital signature, server auth]
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  issuerRef: {name: k3k-gate-ca}
