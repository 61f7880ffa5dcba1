# One server, with all its state on one volume. It needs the Secret `kentron`: see docs/operations.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [statefulset.yaml, service.yaml]
images:
  - {name: kentron, newName: registry.example.com/kentron, newTag: latest}
