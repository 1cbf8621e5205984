# The monitors of ../kubernetes, with one history in PostgreSQL and a page over it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: callscope
resources: [../kubernetes, postgres.yaml, serve.yaml]
patches:
  - path: monitors.yaml
images:
  - name: callscope
    newName: registry.example.net/callscope # As in ../kubernetes.
    newTag: 0.1.0
