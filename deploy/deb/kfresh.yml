# Every flag of `kfresh run --help` is a key here. After editing: systemctl enable --now kfresh
brokers: localhost:9092
policy: /etc/kfresh/policy
key-secret-file: /etc/kfresh/key-secret
