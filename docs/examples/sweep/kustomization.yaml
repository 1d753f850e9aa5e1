# kubectl apply -k docs/examples/sweep
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [driver.yaml]
configMapGenerator: [{name: sweep, files: [sweep.py]}]
