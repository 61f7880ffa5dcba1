# Replicas on your PostgreSQL and S3. They need the Secret `kentron`: see docs/operations.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [deployment.yaml, service.yaml, disruption-budget.yaml]
images:
  # Built with --build-arg EXTRAS="[cluster]".
  - {name: kentron, newName: registry.example.com/kentron, newTag: cluster}
