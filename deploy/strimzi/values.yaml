# Values for deploy/helm/kfresh, in the namespace of the Strimzi cluster `my-cluster`.
config:
  brokers: my-cluster-kafka-bootstrap:9093
  cluster-name: my-cluster
  properties:
    security.protocol: SSL
    ssl.ca.location: /etc/strimzi/ca/ca.crt
    ssl.certificate.location: /etc/strimzi/user/user.crt
    ssl.key.location: /etc/strimzi/user/user.key
# The user's Secret also has a ca.crt, but that is the clients CA, which does not sign the brokers' certificates.
extraVolumes:
  - name: strimzi-ca
    secret: {secretName: my-cluster-cluster-ca-cert}
  - name: strimzi-user
    secret: {secretName: kfresh, defaultMode: 288} # 0440
extraVolumeMounts:
  - {name: strimzi-ca, mountPath: /etc/strimzi/ca, readOnly: true}
  - {name: strimzi-user, mountPath: /etc/strimzi/user, readOnly: true}
