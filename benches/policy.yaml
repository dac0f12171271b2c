# The ten rules of policy.rego, in CEL.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: ten-rules}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: cel}}
    resourceRules: [{apiGroups: [k3k.io], apiVersions: [v1beta1], resources: [clusters], operations: [CREATE]}]
  validations:
  - expression: object.metadata.name.matches('^[a-z0-9-]{1,41}$')
  - expression: object.spec.version.matches(r'^(latest|v\d+\.\d+\.\d+(-rc\d+)?-k3s\d+)$')
    message: version-invalid
  - expression: (object.spec.clusterCIDR + ',' + object.spec.serviceCIDR).split(',').all(range, isCIDR(range))
  - expression: >-
      !cidr(object.spec.clusterCIDR).containsCIDR(object.spec.serviceCIDR) &&
      !cidr(object.spec.serviceCIDR).containsCIDR(object.spec.clusterCIDR)
  - expression: cidr(object.spec.serviceCIDR).containsIP(object.spec.clusterDNS)
  - expression: object.spec.expose.nodePort.serverPort >= 30000 && object.spec.expose.nodePort.serverPort <= 32767
  - expression: object.spec.tlsSANs.all(san, san.matches('^[a-zA-Z0-9:*][a-zA-Z0-9.:_-]*$'))
  - expression: object.spec.mode != 'hcp' || object.spec.tlsSANs.exists(san, !(san in ['localhost', '127.0.0.1', '::1']))
  - expression: object.spec.serverArgs.all(arg, !arg.matches(r'`|\$\(|\n'))
  - expression: object.spec.persistence.type in ['dynamic', 'ephemeral']
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: ten-rules}
spec: {policyName: ten-rules, validationActions: [Deny]}
