# countermon's config, with every key at its default. An empty file means the same.
# Check it with `countermon check-config`; apply it with `systemctl reload countermon`.
# A flag overrides its key. A relative path starts at this file's folder.

# The time between polls of this host, from 10ms to 1h. The daemon polls faster by
# itself when a narrow counter needs it.
interval: 1s

# The most an interface can carry. The bounds on missed bytes hold under it.
max_rate: 25Gbit

# What identifies a guest: uuid, name or mac. auto is uuid under XAPI and name under xl.
guest_key: auto

# The store's folder. null is /var/lib/countermon for the service, and
# ~/.local/state/countermon otherwise.
state_dir: null

# How long 5-minute usage is kept.
retention_months: 13

# The guests' plans, as for `usage --plans`.
plans_file: null

# This host's name in the store. null is the kernel's.
host_name: null

# A tree that stands for /sys. null is the kernel's own.
sysfs: null

# debug, info, warning or error.
log_level: info

interfaces:
  # Shell patterns. A local interface is polled if it matches an include and no exclude.
  include: ["*"]
  exclude: [lo]
  # What you know of particular interfaces. The first entry that matches wins.
  overrides:
    # - match: "vif*"
    #   target: "*"
    #   width: 32
    #   queues: 2
    #   max_rate: 10Gbit

guests:
  # Written by the root helper, from xenstore.
  mapping_file: /run/countermon-guests/mapping
  # Owners that xenstore cannot give. Only device and name are required.
  static:
    # - device: vif-web1
    #   name: web1
    #   target: local
    #   nic: 0
    #   uuid: 6f1c0e52-8a3b-4c7d-9e10-2b4a6c8d0e1f
    #   mac: 00:16:3e:0a:1b:2c
    #   uplink: false
  # Guests named after their interfaces, as Proxmox has them.
  patterns:
    # - match: 'tap(\d+)i(\d+)'
    #   name: 'vm\1'
    #   nic: '\2'
    #   target: "*"

web:
  # "HOST:PORT", "[IPV6]:PORT", or ":PORT" for every address.
  listen_address: "127.0.0.1:19232"
  # TLS and basic auth, in the format of Prometheus's exporter-toolkit.
  config_file: null
  # Whether stored usage is served: true, false, or auto, which is only on loopback, or
  # behind a login or a client certificate.
  usage: auto

snmp:
  # Credentials, under snmp_exporter's keys. community, password and priv_password each
  # have a twin that ends in _file, which may be $CREDENTIALS_DIRECTORY/NAME.
  auths:
    # dom0:
    #   version: 2
    #   community: public
    # switches:
    #   version: 3
    #   username: countermon
    #   security_level: authPriv
    #   auth_protocol: SHA256
    #   password: change-this-one
    #   priv_protocol: AES
    #   priv_password: change-this-too
    #   context_name: ""
  # The agents to poll. The keys from interval on are shown at their defaults.
  targets:
    # - name: xen1
    #   address: "127.0.0.1:161"
    #   auth: dom0
    #   interval: 10s
    #   max_rate: null
    #   include: ["*"]
    #   exclude: []
    #   timeout: 2s
    #   retries: 2
    #   max_repetitions: 50
    #   same_host: null
    #   library: auto
