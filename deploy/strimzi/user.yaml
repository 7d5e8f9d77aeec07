# Strimzi's user operator creates the Secret `kfresh` from this, with user.crt and user.key.
apiVersion: kafka.strimzi.io/v1
kind: KafkaUser
metadata:
  name: kfresh
  labels:
    strimzi.io/cluster: my-cluster
spec:
  authentication:
    type: tls
  authorization:
    type: simple
    acls:
      - resource: {type: group, name: "*", patternType: literal}
        operations: [Describe]
      # Without Read, kfresh cannot date older backlogs, sample keys or audit order.
      - resource: {type: topic, name: "*", patternType: literal}
        operations: [Describe, DescribeConfigs, Read]
      # Optional: it names the producer of a blocking transaction.
      - resource: {type: transactionalId, name: "*", patternType: literal}
        operations: [Describe]
