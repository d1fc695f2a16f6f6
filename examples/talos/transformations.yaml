# The file is in the format of Talos's cloud controller manager.
apiVersion: v1
kind: ConfigMap
metadata:
  name: joiner-transformations
  namespace: joiner
data:
  config.yaml: |
    global:
      clusterName: production
    transformations:
      - name: every-node
        labels:
          node-role.kubernetes.io/worker: ""
          example.com/capacity: '{{ if .Spot }}spot{{ else }}regular{{ end }}'
        annotations:
          example.com/instance: '{{ .InstanceID }}'
      - name: memory-sizes
        nodeSelector:
          - matchExpressions:
              - key: instanceType
                operator: Regexp
                values: ['^Standard_E']
        labels:
          example.com/cores: '{{ regexFindString "_E([0-9]+)" .InstanceType 1 }}'
        taints:
          example.com/memory: large:PreferNoSchedule
