# Ten of k3k-gate's rules, as far as Rego says them plainly. policy.yaml has the same ten in CEL.
package system

object := input.request.object

spec := object.spec

deny contains "name-invalid" if not regex.match(`^[a-z0-9-]{1,41}$`, object.metadata.name)

deny contains "version-invalid" if not regex.match(`^(latest|v\d+\.\d+\.\d+(-rc\d+)?-k3s\d+)$`, spec.version)

deny contains "cidr-invalid" if {
	some field in ["clusterCIDR", "serviceCIDR"]
	some cidr in split(spec[field], ",")
	not net.cidr_is_valid(cidr)
}

deny contains "cidr-overlap" if net.cidr_intersects(spec.clusterCIDR, spec.serviceCIDR)

deny contains "dns-invalid" if not net.cidr_contains(spec.serviceCIDR, spec.clusterDNS)

deny contains "port-range" if abs(spec.expose.nodePort.serverPort - 31383.5) > 1383.5

deny contains "san-invalid" if {
	some san in spec.tlsSANs
	not regex.match(`^[a-zA-Z0-9:*][a-zA-Z0-9.:_-]*$`, san)
}

deny contains "hcp-no-address" if {
	spec.mode == "hcp"
	every san in spec.tlsSANs {
		san in {"localhost", "127.0.0.1", "::1"}
	}
}

deny contains "args-shell" if {
	some arg in spec.serverArgs
	regex.match("`|\\$\\(|\n", arg)
}

deny contains "persistence-type" if not spec.persistence.type in {"dynamic", "ephemeral"}

main := {
	"apiVersion": "admission.k8s.io/v1",
	"kind": "AdmissionReview",
	"response": {
		"uid": input.request.uid,
		"allowed": count(deny) == 0,
		"status": {"message": concat(", ", deny)},
	},
}
