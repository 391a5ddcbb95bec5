# Generated from crates/api by `cargo xtask generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: configmapsets.sluice.dev
spec:
  group: sluice.dev
  names:
    categories:
    - sluice
    kind: ConfigMapSet
    plural: configmapsets
    shortNames:
    - cms
    singular: configmapset
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.replicas
      name: Pods
      type: integer
    - jsonPath: .status.updatedReplicas
      name: Updated
      type: integer
    - jsonPath: .status.expectedUpdatedReplicas
      name: Expected
      type: integer
    - jsonPath: .status.currentRevision
      name: Current
      type: string
    - jsonPath: .status.updateRevision
      name: Update
      type: string
    - jsonPath: .status.updateCustomVersion
      name: Version
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: State
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.effectPolicy.type
      name: Effect
      priority: 1
      type: string
    - jsonPath: .spec.effectPolicy.profile
      name: Profile
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A ConfigMapSet rolls configuration files out to running pods, a few at a time,
          and undoes a change that hurts.
        properties:
          spec:
            description: The files, the pods that get them, and how a change is rolled out.
            properties:
              binaryData:
                additionalProperties:
                  type: string
                description: Binary files by name, in base64.
                type: object
              containers:
                description: |-
                  Where the files appear. A container, regular or init, may be listed more than once. With `Replace` it is
                  needed only to add files that a pod does not refer to itself. With a profile it is by default the pod's own mounts of the sources.
                items:
                  description: One place in one container where the files appear.
                  properties:
                    envFrom:
                      description: >-
                        Give the files to the container as environment variables. It needs the effect
                        `Replace` or `RollingUpdate`.
                      type: boolean
                    files:
                      description: Show only these files here. By default all are shown.
                      items:
                        type: string
                      type: array
                    mountPath:
                      description: The absolute path of the directory or, with `subPath`, of the file.
                      nullable: true
                      type: string
                    name:
                      description: The container's name. Give this or `nameFrom`.
                      nullable: true
                      type: string
                    nameFrom:
                      description: Reads the container's name from a label or annotation of the pod.
                      nullable: true
                      properties:
                        fieldRef:
                          description: The field of the pod that holds the name.
                          properties:
                            apiVersion:
                              description: "The version that `fieldPath` is written for: `v1`."
                              nullable: true
                              type: string
                            fieldPath:
                              description: "`metadata.labels['KEY']` or `metadata.annotations['KEY']`."
                              type: string
                          required:
                          - fieldPath
                          type: object
                      required:
                      - fieldRef
                      type: object
                    subPath:
                      description: >-
                        Mount this one file. It needs the effect `ReStart`, `Replace` or
                        `RollingUpdate`.
                      nullable: true
                      type: string
                  type: object
                maxItems: 32
                type: array
              customVersion:
                description: >-
                  Your own name for this content. It is part of the revision, so changing it
                  alone forces a reload.
                maxLength: 128
                type: string
              data:
                additionalProperties:
                  type: string
                description: Text files by name.
                type: object
              dataFrom:
                description: >-
                  ConfigMaps and Secrets in the same namespace whose keys become files. Editing
                  one starts a rollout.
                items:
                  description: "One source of files: exactly one of `configMapRef`, `secretRef` and `configMapSelector`."
                  properties:
                    configMapRef:
                      description: A ConfigMap by name.
                      nullable: true
                      properties:
                        items:
                          description: Take only these keys. By default every key becomes a file of the same name.
                          items:
                            description: A key and the file that it becomes.
                            properties:
                              key:
                                description: The key in the source.
                                type: string
                              path:
                                description: The file's relative path, which may have directories.
                                type: string
                            required:
                            - key
                            - path
                            type: object
                          type: array
                        name:
                          description: The ConfigMap's name.
                          type: string
                        optional:
                          description: Go on without the source, or without those of its `items` that are missing.
                          type: boolean
                      required:
                      - name
                      type: object
                    configMapSelector:
                      description: The one ConfigMap that has these labels.
                      nullable: true
                      properties:
                        items:
                          description: Take only these keys. By default every key becomes a file of the same name.
                          items:
                            description: A key and the file that it becomes.
                            properties:
                              key:
                                description: The key in the source.
                                type: string
                              path:
                                description: The file's relative path, which may have directories.
                                type: string
                            required:
                            - key
                            - path
                            type: object
                          type: array
                        matchExpressions:
                          description: Requirements on the ConfigMap's labels.
                          items:
                            description: >-
                              A label selector requirement is a selector that contains values, a key, and an
                              operator that relates the key and values.
                            properties:
                              key:
                                description: key is the label key that the selector applies to.
                                type: string
                              operator:
                                description: >-
                                  operator represents a key's relationship to a set of values. Valid operators
                                  are In, NotIn, Exists and DoesNotExist.
                                type: string
                              values:
                                description: >-
                                  values is an array of string values. If the operator is In or NotIn, the values
                                  array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                  array must be empty. This array is replaced during a strategic merge patch.
                                items:
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                          nullable: true
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: Labels that the ConfigMap has.
                          nullable: true
                          type: object
                        optional:
                          description: Go on without the source, or without those of its `items` that are missing.
                          type: boolean
                      type: object
                    items:
                      description: The same as `items` inside the reference.
                      items:
                        description: A key and the file that it becomes.
                        properties:
                          key:
                            description: The key in the source.
                            type: string
                          path:
                            description: The file's relative path, which may have directories.
                            type: string
                        required:
                        - key
                        - path
                        type: object
                      type: array
                    optional:
                      description: The same as `optional` inside the reference.
                      type: boolean
                    secretRef:
                      description: A Secret by name.
                      nullable: true
                      properties:
                        items:
                          description: Take only these keys. By default every key becomes a file of the same name.
                          items:
                            description: A key and the file that it becomes.
                            properties:
                              key:
                                description: The key in the source.
                                type: string
                              path:
                                description: The file's relative path, which may have directories.
                                type: string
                            required:
                            - key
                            - path
                            type: object
                          type: array
                        name:
                          description: The Secret's name.
                          type: string
                        optional:
                          description: Go on without the source, or without those of its `items` that are missing.
                          type: boolean
                        track:
                          default: Latest
                          description: |-
                            `Latest` treats the Secret as a credential: a new value reaches every pod, whatever revision it
                            is on, and survives a rollback. `Revision` treats it like any other file.
                          enum:
                          - Latest
                          - Revision
                          type: string
                      required:
                      - name
                      type: object
                  type: object
                maxItems: 64
                type: array
              deletionGuard:
                description: Refuses to delete or evict pods that hold work in flight.
                nullable: true
                properties:
                  busyProbe:
                    description: Asks the pod how much work it has.
                    nullable: true
                    properties:
                      httpGet:
                        description: The request. The body of its answer is the number of jobs still running.
                        properties:
                          host:
                            description: "Only `localhost` or a loopback address: a request never leaves its pod."
                            nullable: true
                            type: string
                          httpHeaders:
                            description: Headers to send.
                            items:
                              properties:
                                name:
                                  description: The header's name.
                                  type: string
                                value:
                                  default: ""
                                  description: >-
                                    The header's value. With `valueFrom` it is what comes before the Secret's, such
                                    as `Bearer`.
                                  type: string
                                valueFrom:
                                  description: Takes the value from a Secret. Not in a `busyProbe`.
                                  nullable: true
                                  properties:
                                    secretKeyRef:
                                      description: A key of a Secret in the set's namespace.
                                      properties:
                                        key:
                                          description: The key.
                                          type: string
                                        name:
                                          description: The Secret's name.
                                          type: string
                                      required:
                                      - key
                                      - name
                                      type: object
                                  required:
                                  - secretKeyRef
                                  type: object
                              required:
                              - name
                              type: object
                            type: array
                          path:
                            default: /
                            description: The path, with a query if need be.
                            type: string
                          port:
                            description: A port's number, or the name that a container gives it.
                            x-kubernetes-int-or-string: true
                          scheme:
                            default: HTTP
                            description: With `HTTPS` the certificate is not checked, as in the kubelet's probes.
                            enum:
                            - HTTP
                            - HTTPS
                            type: string
                        required:
                        - port
                        type: object
                    required:
                    - httpGet
                    type: object
                  excludeListConfigMap:
                    description: >-
                      A ConfigMap that Sluice creates, with one key for each draining pod, for
                      whoever hands out work.
                    nullable: true
                    type: string
                  maxHoldSeconds:
                    default: 600
                    description: How long after the first refusal the pod is let go, busy or not.
                    format: int32
                    maximum: 604800.0
                    minimum: 1.0
                    type: integer
                  mode:
                    default: WhileBusy
                    description: |-
                      `WhileBusy` refuses while the pod has work. `OnlyDuringRollout` allows a deletion only during a
                      rollout, and only of an idle pod (one in `podNames`, if that is set).
                    enum:
                    - WhileBusy
                    - OnlyDuringRollout
                    type: string
                type: object
              effectPolicy:
                default:
                  type: ReStart
                description: What makes the application use new files.
                properties:
                  check:
                    description: A command that judges the new files before the application can see them.
                    nullable: true
                    properties:
                      exec:
                        description: >-
                          The command as a list of words, which must exit with 0. It sees the new files
                          at the application's paths.
                        items:
                          type: string
                        maxItems: 64
                        minItems: 1
                        type: array
                      input:
                        description: Text for its standard input.
                        maxLength: 4096
                        type: string
                      outputContains:
                        description: Text that it must print. With this its exit code does not count.
                        maxLength: 1024
                        type: string
                      timeoutSeconds:
                        default: 30
                        description: How long it may take.
                        format: int32
                        maximum: 600.0
                        minimum: 1.0
                        type: integer
                    required:
                    - exec
                    type: object
                  configFile:
                    description: >-
                      The program's main file, where a profile cannot find it. Commands have it as
                      `{{config}}`.
                    maxLength: 1024
                    nullable: true
                    type: string
                  postHook:
                    description: "What `PostHook` does: every `httpGet`, then every `httpPost`, then every `tcpSocket`, then `exec`."
                    nullable: true
                    properties:
                      exec:
                        description: A command as a list of words, which must exit with 0.
                        items:
                          type: string
                        maxItems: 64
                        type: array
                      httpGet:
                        description: >-
                          GET requests, as a list or one object, each with the fields of
                          `verify.httpGet`. A 2xx answer accepts.
                        x-kubernetes-preserve-unknown-fields: true
                      httpPost:
                        description: >-
                          POST requests, written like `httpGet`. Each may have a `body`, in which
                          `{{customVersion}}` and `{{revision}}` are filled in.
                        x-kubernetes-preserve-unknown-fields: true
                      tcpSocket:
                        description: Connections to open, as a list or one object, each with a `port`.
                        x-kubernetes-preserve-unknown-fields: true
                      timeoutSeconds:
                        default: 10
                        description: How long one call or the command may take.
                        format: int32
                        maximum: 600.0
                        minimum: 1.0
                        type: integer
                    type: object
                  profile:
                    description: |-
                      A tested check, reload and proof for one program, such as `nginx`. The other fields override it.
                      `kubectl sluice profiles` lists them.
                    nullable: true
                    type: string
                  restart:
                    description: How `ReStart` restarts.
                    nullable: true
                    properties:
                      drainSeconds:
                        default: 5
                        description: How long a pod is out of its Services before its containers stop.
                        format: int32
                        maximum: 3600.0
                        minimum: 0.0
                        type: integer
                      method:
                        default: InPlace
                        description: "`InPlace` keeps the pod, and evicts only where that cannot work. `Evict` always replaces the pod."
                        enum:
                        - InPlace
                        - Evict
                        type: string
                    type: object
                  runIn:
                    description: |-
                      The containers for which commands are run, each with its image, user, variables and mounts. By default those
                      that the profile finds, or else the first listed one.
                    items:
                      type: string
                    maxItems: 8
                    type: array
                  signal:
                    description: What `Signal` sends, and to whom.
                    nullable: true
                    properties:
                      name:
                        default: SIGHUP
                        description: The signal to send.
                        enum:
                        - SIGHUP
                        - SIGUSR1
                        - SIGUSR2
                        - SIGWINCH
                        type: string
                      process:
                        description: |-
                          The program's name. In each listed container, the topmost process of that name gets the signal. Without
                          it, the process and the signal are the profile's.
                        type: string
                      runAsUser:
                        description: |-
                          The user that the process runs as, which the agent must share. By default it is taken from the
                          security context of the first listed container, or of the pod.
                        format: int32
                        maximum: 2147483647.0
                        minimum: 0.0
                        nullable: true
                        type: integer
                    type: object
                  type:
                    description: |-
                      `ReStart` restarts the listed containers in place. `HotUpdate` only swaps the files. `PostHook`
                      then calls the pod, and `Signal` signals a process. `Replace` adds nothing to a pod, and replaces it.
                      `RollingUpdate` has the workload replace its pods. By default it is the profile's, or else `ReStart`.
                    enum:
                    - ReStart
                    - HotUpdate
                    - PostHook
                    - Signal
                    - RollingUpdate
                    - Replace
                    type: string
                  verify:
                    description: >-
                      Proof that the application really uses the new files. Not for `Replace` or
                      `RollingUpdate`.
                    nullable: true
                    properties:
                      bodyContains:
                        description: >-
                          Text that the answer, and the command's output, must contain.
                          `{{customVersion}}` and `{{revision}}` are filled in.
                        nullable: true
                        type: string
                      exec:
                        description: A command as a list of words, which must exit with 0.
                        items:
                          type: string
                        maxItems: 64
                        type: array
                      httpGet:
                        description: A request, which must be answered with 2xx.
                        properties:
                          host:
                            description: "Only `localhost` or a loopback address: a request never leaves its pod."
                            nullable: true
                            type: string
                          httpHeaders:
                            description: Headers to send.
                            items:
                              properties:
                                name:
                                  description: The header's name.
                                  type: string
                                value:
                                  default: ""
                                  description: >-
                                    The header's value. With `valueFrom` it is what comes before the Secret's, such
                                    as `Bearer`.
                                  type: string
                                valueFrom:
                                  description: Takes the value from a Secret. Not in a `busyProbe`.
                                  nullable: true
                                  properties:
                                    secretKeyRef:
                                      description: A key of a Secret in the set's namespace.
                                      properties:
                                        key:
                                          description: The key.
                                          type: string
                                        name:
                                          description: The Secret's name.
                                          type: string
                                      required:
                                      - key
                                      - name
                                      type: object
                                  required:
                                  - secretKeyRef
                                  type: object
                              required:
                              - name
                              type: object
                            type: array
                          path:
                            default: /
                            description: The path, with a query if need be.
                            type: string
                          port:
                            description: A port's number, or the name that a container gives it.
                            x-kubernetes-int-or-string: true
                          scheme:
                            default: HTTP
                            description: With `HTTPS` the certificate is not checked, as in the kubelet's probes.
                            enum:
                            - HTTP
                            - HTTPS
                            type: string
                        required:
                        - port
                        type: object
                      metric:
                        description: A metric in Prometheus's text format.
                        nullable: true
                        properties:
                          httpHeaders:
                            description: Headers to send.
                            items:
                              properties:
                                name:
                                  description: The header's name.
                                  type: string
                                value:
                                  default: ""
                                  description: >-
                                    The header's value. With `valueFrom` it is what comes before the Secret's, such
                                    as `Bearer`.
                                  type: string
                                valueFrom:
                                  description: Takes the value from a Secret. Not in a `busyProbe`.
                                  nullable: true
                                  properties:
                                    secretKeyRef:
                                      description: A key of a Secret in the set's namespace.
                                      properties:
                                        key:
                                          description: The key.
                                          type: string
                                        name:
                                          description: The Secret's name.
                                          type: string
                                      required:
                                      - key
                                      - name
                                      type: object
                                  required:
                                  - secretKeyRef
                                  type: object
                              required:
                              - name
                              type: object
                            type: array
                          labels:
                            additionalProperties:
                              type: string
                            description: Only the series with these labels. Of several series, the sum counts.
                            type: object
                          must:
                            description: |-
                              What it must do, against its value before the swap. `NotRise` is watched for all of `timeoutSeconds`.
                              `Change` also counts a change of labels.
                            enum:
                            - Rise
                            - NotRise
                            - Change
                            - BeOne
                            type: string
                          name:
                            description: The metric's name.
                            type: string
                          path:
                            default: /metrics
                            description: The path, with a query if need be.
                            type: string
                          port:
                            description: A port's number, or the name that a container gives it.
                            x-kubernetes-int-or-string: true
                          scheme:
                            default: HTTP
                            description: With `HTTPS` the certificate is not checked.
                            enum:
                            - HTTP
                            - HTTPS
                            type: string
                        required:
                        - must
                        - name
                        - port
                        type: object
                      observe:
                        description: "`NewWorkers`: the signalled process starts new children. `FileRead`: something reads one of the new files."
                        enum:
                        - NewWorkers
                        - FileRead
                        - null
                        nullable: true
                        type: string
                      timeoutSeconds:
                        default: 10
                        description: >-
                          How long the application may give wrong answers before the pod refuses the
                          revision.
                        format: int32
                        maximum: 600.0
                        minimum: 1.0
                        type: integer
                    type: object
                type: object
              reloadSidecarConfig:
                description: Shapes the agent's container.
                nullable: true
                properties:
                  config:
                    default: {}
                    description: The settings of the chosen type.
                    properties:
                      command:
                        description: "For `k8s`: the command that starts the agent in that image."
                        items:
                          type: string
                        type: array
                      configMapRef:
                        description: "For `custom`: the ConfigMap whose key `reload-sidecar` holds one container, as YAML or JSON."
                        nullable: true
                        properties:
                          name:
                            description: The ConfigMap's name.
                            type: string
                          namespace:
                            description: >-
                              Its namespace, by default the set's. The set's author must be allowed to read
                              it.
                            type: string
                        required:
                        - name
                        type: object
                      image:
                        description: "For `k8s`: another image of the Sluice agent."
                        type: string
                      name:
                        description: "For `k8s`: the container's name, in place of `sluice-agent`."
                        type: string
                      resources:
                        description: "For `k8s`: the container's requests and limits."
                        properties:
                          limits:
                            additionalProperties:
                              x-kubernetes-int-or-string: true
                            description: The most that the container may use.
                            type: object
                          requests:
                            additionalProperties:
                              x-kubernetes-int-or-string: true
                            description: What the container is sure to get.
                            type: object
                        type: object
                      restartPolicy:
                        description: "For `k8s`: only `Always`, as the agent runs for the pod's whole life."
                        type: string
                      sidecarSetRef:
                        description: "For `sidecarset`: the SidecarSet, and its container that runs the agent."
                        nullable: true
                        properties:
                          containerName:
                            description: The container's name.
                            type: string
                          name:
                            description: The SidecarSet's name.
                            type: string
                        required:
                        - containerName
                        - name
                        type: object
                    type: object
                  type:
                    default: k8s
                    description: |-
                      `k8s` takes the container from `config`, `custom` from a ConfigMap, and `sidecarset` completes
                      one that an OpenKruise SidecarSet has injected.
                    enum:
                    - k8s
                    - custom
                    - sidecarset
                    type: string
                type: object
              revisionHistoryLimit:
                default: 5
                description: How many revisions to keep beside those in use.
                format: int32
                maximum: 100.0
                minimum: 0.0
                type: integer
              selector:
                description: >-
                  The pods, in the set's namespace, that get the files. It cannot be empty and
                  cannot change.
                properties:
                  matchExpressions:
                    description: >-
                      matchExpressions is a list of label selector requirements. The requirements are
                      ANDed.
                    items:
                      description: >-
                        A label selector requirement is a selector that contains values, a key, and an
                        operator that relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies to.
                          type: string
                        operator:
                          description: >-
                            operator represents a key's relationship to a set of values. Valid operators
                            are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: >-
                            values is an array of string values. If the operator is In or NotIn, the values
                            array must be non-empty. If the operator is Exists or DoesNotExist, the values
                            array must be empty. This array is replaced during a strategic merge patch.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: >-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the
                      matchLabels map is equivalent to an element of matchExpressions, whose key field is
                      "key", the operator is "In", and the values array contains only "value". The
                      requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-validations:
                - message: "the selector cannot change: create a new set instead"
                  rule: self == oldSelf
                - message: "the selector cannot be empty: give matchLabels or matchExpressions"
                  rule: >-
                    (has(self.matchLabels) && size(self.matchLabels) > 0) ||
                    (has(self.matchExpressions) && size(self.matchExpressions) > 0)
              settleSeconds:
                default: 2
                description: Edits to sources that are this close together make one revision.
                format: int32
                maximum: 3600.0
                minimum: 0.0
                type: integer
              updateStrategy:
                default:
                  autoRollback: true
                  maxUnavailable: 1
                  minReadySeconds: 0
                  partition: 0
                  paused: false
                  progressDeadlineSeconds: 600
                  unhealthySeconds: 30
                description: Which pods move, how fast, and what counts as a failure.
                properties:
                  analysis:
                    description: >-
                      Prometheus queries that judge a revision. Each must pass at every step and at
                      the end, and can fail it on probation.
                    items:
                      description: A query and the bounds that its value must keep.
                      properties:
                        failureLimit:
                          default: 0
                          description: How many failed measurements are tolerated. One more fails the revision.
                          format: int32
                          maximum: 1000.0
                          minimum: 0.0
                          type: integer
                        intervalSeconds:
                          default: 15
                          description: The time between measurements.
                          format: int32
                          maximum: 86400.0
                          minimum: 1.0
                          type: integer
                        max:
                          description: The highest value that passes.
                          format: double
                          nullable: true
                          type: number
                        min:
                          description: The lowest value that passes.
                          format: double
                          nullable: true
                          type: number
                        name:
                          description: The name shown in status.
                          maxLength: 63
                          minLength: 1
                          type: string
                        prometheus:
                          description: What to ask the Prometheus that the reconciler is set up with.
                          properties:
                            query:
                              description: |-
                                A PromQL instant query, all of whose values must be in bounds. Inside `=~"..."`, `{{pods}}` matches
                                the updated pods' names and `{{stablePods}}` the others'. `{{namespace}}` is the set's namespace.
                              maxLength: 8192
                              minLength: 1
                              type: string
                            secretName:
                              description: |-
                                A Secret in the set's namespace with what the server asks for: `token`, or `username` and `password`;
                                `ca.crt`; and `header.NAME` for each further header.
                              nullable: true
                              type: string
                          required:
                          - query
                          type: object
                      required:
                      - name
                      - prometheus
                      type: object
                    maxItems: 10
                    type: array
                  autoRollback:
                    default: true
                    description: >-
                      Move the pods of a failed revision back to the current one or, after a
                      probation, to the last good one.
                    type: boolean
                  last:
                    description: These pods move after all others.
                    nullable: true
                    properties:
                      matchExpressions:
                        description: >-
                          matchExpressions is a list of label selector requirements. The requirements are
                          ANDed.
                        items:
                          description: >-
                            A label selector requirement is a selector that contains values, a key, and an
                            operator that relates the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector applies to.
                              type: string
                            operator:
                              description: >-
                                operator represents a key's relationship to a set of values. Valid operators
                                are In, NotIn, Exists and DoesNotExist.
                              type: string
                            values:
                              description: >-
                                values is an array of string values. If the operator is In or NotIn, the values
                                array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                array must be empty. This array is replaced during a strategic merge patch.
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: >-
                          matchLabels is a map of {key,value} pairs. A single {key,value} in the
                          matchLabels map is equivalent to an element of matchExpressions, whose key field is
                          "key", the operator is "In", and the values array contains only "value". The
                          requirements are ANDed.
                        type: object
                    type: object
                  matchLabelKeys:
                    description: >-
                      Pods with the same values of these labels form a group, with its own partition,
                      steps and budget.
                    items:
                      type: string
                    maxItems: 8
                    type: array
                  maxUnavailable:
                    default: 1
                    description: |-
                      How many pods of each group may be moving or unavailable: a number, or a percentage rounded up. A pod
                      whose replacement comes first counts against its workload's `maxSurge` instead.
                    maxLength: 16
                    nullable: true
                    pattern: ^((100|[1-9]?[0-9])%|0|[1-9][0-9]{0,5}|1000000)$
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a number from 0 to 1000000, or a percentage from 0% to 100%
                      rule: type(self) != int || (self >= 0 && self <= 1000000)
                    - message: must be at least 1 or 1%, or no pod could move
                      rule: "type(self) == int ? self != 0 : (self != '0' && self != '0%')"
                  minReadySeconds:
                    default: 0
                    description: How long a pod must be Ready on a revision before the next may move.
                    format: int32
                    maximum: 86400.0
                    minimum: 0.0
                    type: integer
                  partition:
                    default: 0
                    description: "How many pods of each group stay on the current revision: a number, or a percentage rounded up."
                    maxLength: 16
                    nullable: true
                    pattern: ^((100|[1-9]?[0-9])%|0|[1-9][0-9]{0,5}|1000000)$
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a number from 0 to 1000000, or a percentage from 0% to 100%
                      rule: type(self) != int || (self >= 0 && self <= 1000000)
                  paused:
                    default: false
                    description: No pod moves to a new revision while this is true.
                    type: boolean
                  podNames:
                    description: When set, only these pods move to a new revision.
                    items:
                      type: string
                    maxItems: 1000
                    type: array
                  probationSeconds:
                    default: 600
                    description: >-
                      A revision or a rotation can still fail for this long after it has reached
                      every pod. 0 turns that off.
                    format: int32
                    maximum: 604800.0
                    minimum: 0.0
                    type: integer
                  progressDeadlineSeconds:
                    default: 600
                    description: >-
                      The set is `Stalled` after this long without progress. The clock stops in bakes
                      and holds.
                    format: int32
                    maximum: 604800.0
                    minimum: 1.0
                    type: integer
                  steps:
                    description: Stages of a rollout. After the last, the remaining pods move.
                    items:
                      description: One stage of a rollout.
                      properties:
                        bakeSeconds:
                          default: 0
                          description: How long to watch them before going on.
                          format: int32
                          maximum: 604800.0
                          minimum: 0.0
                          type: integer
                        manual:
                          description: After the bake, wait for `kubectl sluice promote`.
                          type: boolean
                        pods:
                          description: "How many pods of each group have the new revision at this step: a number, or a percentage rounded up."
                          maxLength: 16
                          pattern: ^((100|[1-9]?[0-9])%|0|[1-9][0-9]{0,5}|1000000)$
                          x-kubernetes-int-or-string: true
                          x-kubernetes-validations:
                          - message: must be a number from 0 to 1000000, or a percentage from 0% to 100%
                            rule: type(self) != int || (self >= 0 && self <= 1000000)
                          - message: must be at least 1 or 1%, or no pod could move
                            rule: "type(self) == int ? self != 0 : (self != '0' && self != '0%')"
                      required:
                      - pods
                      type: object
                    maxItems: 20
                    type: array
                  unhealthySeconds:
                    default: 30
                    description: |-
                      A pod that was healthy and stays unready this long on a new revision fails it. The time that
                      its startup probe and initial delay allow comes on top.
                    format: int32
                    maximum: 86400.0
                    minimum: 1.0
                    type: integer
                type: object
              validation:
                description: Checks that files must pass before any pod sees them.
                items:
                  description: A check of one file.
                  properties:
                    file:
                      description: >-
                        The file's path in the revision. Without it, `maxSizeChangePercent` holds for
                        every file.
                      type: string
                    format:
                      default: any
                      description: The syntax that the file must have. `any` is for a rule about its size alone.
                      enum:
                      - json
                      - yaml
                      - toml
                      - any
                      type: string
                    maxSizeChangePercent:
                      description: >-
                        A file that grows or shrinks by more than this against the last good revision
                        waits for `kubectl sluice promote`.
                      format: int32
                      maximum: 100000.0
                      minimum: 0.0
                      nullable: true
                      type: integer
                    schema:
                      description: >-
                        A JSON Schema that the parsed file must satisfy. It cannot refer to other
                        documents.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  type: object
                maxItems: 100
                type: array
            required:
            - selector
            type: object
          status:
            default:
              observedGeneration: 0
            description: Where the rollout stands.
            nullable: true
            properties:
              analysis:
                description: The latest measurement of each analysis.
                items:
                  properties:
                    at:
                      description: When it was last measured.
                      type: string
                    failures:
                      description: Failed measurements in this rollout.
                      format: int32
                      minimum: 0.0
                      type: integer
                    message:
                      description: The value, or why there is none.
                      type: string
                    name:
                      description: The analysis.
                      type: string
                    verdict:
                      description: How that went.
                      enum:
                      - Passed
                      - Failed
                      - Inconclusive
                      type: string
                  required:
                  - at
                  - failures
                  - message
                  - name
                  - verdict
                  type: object
                type: array
              brake:
                description: The revisions that have failed in a row.
                nullable: true
                properties:
                  current:
                    description: The line that was current after each of the failures.
                    pattern: ^[0-9a-f]{16}$
                    type: string
                  failed:
                    description: The latest lines that failed, each named once.
                    items:
                      pattern: ^[0-9a-f]{16}$
                      type: string
                    type: array
                  until:
                    description: When the next revision may be tried.
                    type: string
                required:
                - current
                - failed
                - until
                type: object
              commandedAt:
                description: When the latest command that has had its Event was given.
                nullable: true
                type: string
              comparison:
                description: The search for the cause, when most pods fail during a probation.
                nullable: true
                properties:
                  relapse:
                    description: >-
                      How the pods failed in their retrial. It stands if they recover on the earlier
                      revision once more.
                    nullable: true
                    properties:
                      at:
                        description: When it happened.
                        type: string
                      attempt:
                        default: 0
                        description: The attempt that failed. `kubectl sluice retry` starts the next.
                        format: int32
                        minimum: 0.0
                        type: integer
                      evidence:
                        description: The pod that showed it.
                        nullable: true
                        properties:
                          container:
                            description: The container that crashed or was unready.
                            nullable: true
                            type: string
                          exitCode:
                            description: The code that it exited with.
                            format: int32
                            nullable: true
                            type: integer
                          pod:
                            description: The pod's name.
                            type: string
                          reason:
                            description: The container runtime's word for that exit, such as `Error` or `OOMKilled`.
                            nullable: true
                            type: string
                          uid:
                            description: The pod's UID.
                            type: string
                        required:
                        - pod
                        - uid
                        type: object
                      message:
                        description: What happened, and to which pod.
                        type: string
                      reason:
                        description: The kind of failure.
                        type: string
                      rotated:
                        description: "Set if rotated Secrets are at fault and not the config: the revision with their values. It lapses with those."
                        nullable: true
                        pattern: ^[0-9a-f]{16}$
                        type: string
                    required:
                    - at
                    - message
                    - reason
                    type: object
                  revision:
                    description: The earlier revision that is compared with the current one.
                    pattern: ^[0-9a-f]{16}$
                    type: string
                  runSeconds:
                    default: 0
                    description: How long the failing pods ran before they crashed.
                    format: int32
                    minimum: 0.0
                    type: integer
                  since:
                    description: When it got there.
                    type: string
                  stage:
                    description: How far it is.
                    type: string
                required:
                - revision
                - since
                - stage
                type: object
              conditions:
                description: "`Ready`, `Reconciling` and `Stalled` as kstatus reads them, `PodsHealthy`, `AgentsConnected`, `PodsInjected` and `SourcesSettled`."
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              currentConfigMap:
                description: The immutable ConfigMap that holds the current revision.
                type: string
              currentCustomVersion:
                description: The `customVersion` of the current revision.
                type: string
              currentRevision:
                description: >-
                  The last revision that every pod ran, or that was released with the pods'
                  template.
                nullable: true
                pattern: ^[0-9a-f]{16}$
                type: string
              demotion:
                description: >-
                  A revision that has failed its probation and is no longer the update, until its
                  pods have left it.
                nullable: true
                properties:
                  failure:
                    description: Why it no longer is.
                    properties:
                      at:
                        description: When it happened.
                        type: string
                      attempt:
                        default: 0
                        description: The attempt that failed. `kubectl sluice retry` starts the next.
                        format: int32
                        minimum: 0.0
                        type: integer
                      evidence:
                        description: The pod that showed it.
                        nullable: true
                        properties:
                          container:
                            description: The container that crashed or was unready.
                            nullable: true
                            type: string
                          exitCode:
                            description: The code that it exited with.
                            format: int32
                            nullable: true
                            type: integer
                          pod:
                            description: The pod's name.
                            type: string
                          reason:
                            description: The container runtime's word for that exit, such as `Error` or `OOMKilled`.
                            nullable: true
                            type: string
                          uid:
                            description: The pod's UID.
                            type: string
                        required:
                        - pod
                        - uid
                        type: object
                      message:
                        description: What happened, and to which pod.
                        type: string
                      reason:
                        description: The kind of failure.
                        type: string
                      rotated:
                        description: "Set if rotated Secrets are at fault and not the config: the revision with their values. It lapses with those."
                        nullable: true
                        pattern: ^[0-9a-f]{16}$
                        type: string
                    required:
                    - at
                    - message
                    - reason
                    type: object
                  revision:
                    description: The revision that was current.
                    pattern: ^[0-9a-f]{16}$
                    type: string
                required:
                - failure
                - revision
                type: object
              edit:
                description: The edit that asked for the update revision.
                nullable: true
                properties:
                  at:
                    description: When.
                    type: string
                  cause:
                    description: The object's `kubernetes.io/change-cause`.
                    nullable: true
                    type: string
                  manager:
                    description: >-
                      The field manager that wrote it. Clients name themselves, as in `helm` or
                      `kubectl-edit`.
                    nullable: true
                    type: string
                  of:
                    description: "What was edited: a source, or the set itself."
                    type: string
                required:
                - at
                - of
                type: object
              expectedUpdatedReplicas:
                default: 0
                description: How many pods the partition and the present step want updated.
                format: int32
                minimum: 0.0
                type: integer
              failedReplicas:
                default: 0
                description: Pods that have refused their revision or are broken.
                format: int32
                minimum: 0.0
                type: integer
              failedRevision:
                description: The update revision, if it has failed.
                nullable: true
                pattern: ^[0-9a-f]{16}$
                type: string
              failure:
                description: Why the update revision failed.
                nullable: true
                properties:
                  at:
                    description: When it happened.
                    type: string
                  attempt:
                    default: 0
                    description: The attempt that failed. `kubectl sluice retry` starts the next.
                    format: int32
                    minimum: 0.0
                    type: integer
                  evidence:
                    description: The pod that showed it.
                    nullable: true
                    properties:
                      container:
                        description: The container that crashed or was unready.
                        nullable: true
                        type: string
                      exitCode:
                        description: The code that it exited with.
                        format: int32
                        nullable: true
                        type: integer
                      pod:
                        description: The pod's name.
                        type: string
                      reason:
                        description: The container runtime's word for that exit, such as `Error` or `OOMKilled`.
                        nullable: true
                        type: string
                      uid:
                        description: The pod's UID.
                        type: string
                    required:
                    - pod
                    - uid
                    type: object
                  message:
                    description: What happened, and to which pod.
                    type: string
                  reason:
                    description: The kind of failure.
                    type: string
                  rotated:
                    description: "Set if rotated Secrets are at fault and not the config: the revision with their values. It lapses with those."
                    nullable: true
                    pattern: ^[0-9a-f]{16}$
                    type: string
                required:
                - at
                - message
                - reason
                type: object
              lastGoodRevision:
                description: >-
                  The last revision that outlasted a probation, or else the first or a released
                  one. It is always kept.
                nullable: true
                pattern: ^[0-9a-f]{16}$
                type: string
              notices:
                description: Notifications that have yet to be delivered.
                items:
                  properties:
                    at:
                      description: When.
                      type: string
                    edit:
                      description: The edit that asked for the revision.
                      nullable: true
                      properties:
                        at:
                          description: When.
                          type: string
                        cause:
                          description: The object's `kubernetes.io/change-cause`.
                          nullable: true
                          type: string
                        manager:
                          description: >-
                            The field manager that wrote it. Clients name themselves, as in `helm` or
                            `kubectl-edit`.
                          nullable: true
                          type: string
                        of:
                          description: "What was edited: a source, or the set itself."
                          type: string
                      required:
                      - at
                      - of
                      type: object
                    event:
                      description: What kind of thing has happened.
                      enum:
                      - Failed
                      - Stalled
                      - AwaitingPromotion
                      - RolledOut
                      type: string
                    message:
                      description: The cause, in words.
                      type: string
                    reason:
                      description: The reason, as in a condition.
                      type: string
                    revision:
                      description: The revision that it is about.
                      nullable: true
                      pattern: ^[0-9a-f]{16}$
                      type: string
                    to:
                      description: The receivers that have yet to accept it, as `POLICY/SECRET`.
                      items:
                        type: string
                      type: array
                  required:
                  - at
                  - event
                  - message
                  - reason
                  - to
                  type: object
                type: array
              observedGeneration:
                default: 0
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              partialSources:
                description: >-
                  The sources of which the current revision has only some `items`, so that no
                  copy from it can stand for them.
                items:
                  properties:
                    kind:
                      description: The source's kind.
                      enum:
                      - ConfigMap
                      - Secret
                      type: string
                    name:
                      description: The source's name.
                      type: string
                  required:
                  - kind
                  - name
                  type: object
                type: array
              promotion:
                description: When the current revision became current.
                nullable: true
                properties:
                  at:
                    description: When it happened.
                    type: string
                  count:
                    description: How many revisions were current before.
                    format: int32
                    minimum: 0.0
                    type: integer
                  fallback:
                    description: While it is on probation, the line of the last good revision.
                    nullable: true
                    pattern: ^[0-9a-f]{16}$
                    type: string
                required:
                - at
                - count
                type: object
              queuedRevision:
                description: >-
                  A newer revision that waits for the update to finish, as edits have overtaken
                  three in a row.
                nullable: true
                pattern: ^[0-9a-f]{16}$
                type: string
              readyReplicas:
                default: 0
                description: Those that are Ready.
                format: int32
                minimum: 0.0
                type: integer
              replacements:
                description: Pods whose replacements are due a revision.
                items:
                  properties:
                    claimed:
                      description: Whether a new pod has been given that revision.
                      type: boolean
                    claimedAt:
                      description: When it was. The claim lapses soon, as the pod may have been refused afterwards.
                      nullable: true
                      type: string
                    decidedAt:
                      description: When the eviction was decided.
                      nullable: true
                      type: string
                    departure:
                      description: How the pod leaves. Absent means by eviction.
                      nullable: true
                      type: string
                    evictedBy:
                      description: The set that evicts the pod, if that is another.
                      nullable: true
                      type: string
                    expiresAt:
                      description: >-
                        When the new pod is overdue. It is absent until the controller has reason to
                        create it.
                      nullable: true
                      type: string
                    group:
                      description: Its values of `matchLabelKeys`.
                      items:
                        type: string
                      type: array
                    owner:
                      description: >-
                        The UID of its controller, which will create the replacement. Empty if it has
                        none.
                      type: string
                    ownerKind:
                      description: The controller's kind, if Sluice can tell how many pods it wants.
                      nullable: true
                      type: string
                    ownerPods:
                      description: >-
                        For any other controller that does not number its pods, how many it had, which
                        it is taken to want.
                      format: int32
                      minimum: 0.0
                      nullable: true
                      type: integer
                    pod:
                      description: The evicted pod's name.
                      type: string
                    revision:
                      description: The revision that it was due.
                      pattern: ^[0-9a-f]{16}$
                      type: string
                    uid:
                      description: The evicted pod's UID.
                      type: string
                    wasDown:
                      description: >-
                        The pod was down before its move, for a reason that may bring the new pod down
                        too.
                      type: boolean
                  required:
                  - claimed
                  - owner
                  - pod
                  - revision
                  - uid
                  type: object
                type: array
              replicas:
                default: 0
                description: Injected pods that are neither finished nor terminating.
                format: int32
                minimum: 0.0
                type: integer
              reservations:
                description: Moves that are decided but not yet seen on their pods.
                items:
                  properties:
                    number:
                      description: The number of that assignment.
                      format: int32
                      minimum: 0.0
                      type: integer
                    pod:
                      description: The pod's name.
                      type: string
                    revision:
                      description: The revision that it is to get.
                      pattern: ^[0-9a-f]{16}$
                      type: string
                    uid:
                      description: The pod's UID.
                      type: string
                  required:
                  - number
                  - pod
                  - revision
                  - uid
                  type: object
                type: array
              rollout:
                description: The rollout of the update revision.
                nullable: true
                properties:
                  attempt:
                    default: 0
                    description: How many times the rollout has been retried.
                    format: int32
                    minimum: 0.0
                    type: integer
                  goingBack:
                    description: How many pods have yet to go back from a failed revision.
                    format: int32
                    minimum: 0.0
                    type: integer
                  line:
                    description: "What commands and failures refer to: the update revision's id, leaving out Secrets tracked `Latest`."
                    pattern: ^[0-9a-f]{16}$
                    type: string
                  needsPods:
                    default: false
                    description: |-
                      Whether the revision needs a pod's confirmation to become current. It does not if the set had
                      no pods when its content changed.
                    type: boolean
                  oversized:
                    description: Whether it waits for `promote`, as a file is past its `maxSizeChangePercent`.
                    type: boolean
                  overtakings:
                    description: How many rollouts in a row were overtaken by a newer edit before this one.
                    format: int32
                    minimum: 0.0
                    type: integer
                  progressedAt:
                    description: >-
                      What `progressDeadlineSeconds` counts from. It is absent while the clock is
                      stopped.
                    nullable: true
                    type: string
                  remaining:
                    default: 0
                    description: How many pods were left to move. Progress is a fall in this number.
                    format: int32
                    minimum: 0.0
                    type: integer
                  startedAt:
                    description: When this attempt began.
                    type: string
                  watch:
                    description: What has been seen of its canaries.
                    properties:
                      crashingBefore:
                        description: >-
                          How many pods kept crashing before the change, if they were at most half. They
                          are no sign of an outage.
                        format: int32
                        minimum: 0.0
                        type: integer
                      outageEndedAt:
                        description: When those pods had recovered. The canaries are not blamed for anything earlier.
                        nullable: true
                        type: string
                      outageSince:
                        description: >-
                          While pods without the change are failing too, the time from which their
                          troubles count.
                        nullable: true
                        type: string
                      setbacks:
                        description: >-
                          Crashes and spells of unreadiness in this bake. The first starts it again, and
                          the second is a failure.
                        items:
                          properties:
                            at:
                              description: When it happened.
                              type: string
                            attempt:
                              default: 0
                              description: The attempt that failed. `kubectl sluice retry` starts the next.
                              format: int32
                              minimum: 0.0
                              type: integer
                            evidence:
                              description: The pod that showed it.
                              nullable: true
                              properties:
                                container:
                                  description: The container that crashed or was unready.
                                  nullable: true
                                  type: string
                                exitCode:
                                  description: The code that it exited with.
                                  format: int32
                                  nullable: true
                                  type: integer
                                pod:
                                  description: The pod's name.
                                  type: string
                                reason:
                                  description: The container runtime's word for that exit, such as `Error` or `OOMKilled`.
                                  nullable: true
                                  type: string
                                uid:
                                  description: The pod's UID.
                                  type: string
                              required:
                              - pod
                              - uid
                              type: object
                            message:
                              description: What happened, and to which pod.
                              type: string
                            reason:
                              description: The kind of failure.
                              type: string
                            rotated:
                              description: "Set if rotated Secrets are at fault and not the config: the revision with their values. It lapses with those."
                              nullable: true
                              pattern: ^[0-9a-f]{16}$
                              type: string
                          required:
                          - at
                          - message
                          - reason
                          type: object
                        type: array
                    type: object
                required:
                - line
                - startedAt
                type: object
              rotation:
                description: >-
                  The latest change of the Secrets tracked `Latest`, until it has outlasted its
                  probation.
                nullable: true
                properties:
                  earlier:
                    description: A rotation before this one that is still on probation.
                    nullable: true
                    properties:
                      previous:
                        description: A revision with the values from before it.
                        pattern: ^[0-9a-f]{16}$
                        type: string
                      since:
                        description: When its probation began.
                        type: string
                    required:
                    - previous
                    - since
                    type: object
                  failure:
                    description: Why it was undone.
                    nullable: true
                    properties:
                      at:
                        description: When it happened.
                        type: string
                      attempt:
                        default: 0
                        description: The attempt that failed. `kubectl sluice retry` starts the next.
                        format: int32
                        minimum: 0.0
                        type: integer
                      evidence:
                        description: The pod that showed it.
                        nullable: true
                        properties:
                          container:
                            description: The container that crashed or was unready.
                            nullable: true
                            type: string
                          exitCode:
                            description: The code that it exited with.
                            format: int32
                            nullable: true
                            type: integer
                          pod:
                            description: The pod's name.
                            type: string
                          reason:
                            description: The container runtime's word for that exit, such as `Error` or `OOMKilled`.
                            nullable: true
                            type: string
                          uid:
                            description: The pod's UID.
                            type: string
                        required:
                        - pod
                        - uid
                        type: object
                      message:
                        description: What happened, and to which pod.
                        type: string
                      reason:
                        description: The kind of failure.
                        type: string
                      rotated:
                        description: "Set if rotated Secrets are at fault and not the config: the revision with their values. It lapses with those."
                        nullable: true
                        pattern: ^[0-9a-f]{16}$
                        type: string
                    required:
                    - at
                    - message
                    - reason
                    type: object
                  overtakings:
                    description: How many rotations in a row were overtaken by newer values.
                    format: int32
                    minimum: 0.0
                    type: integer
                  previous:
                    description: The same revision with the values from before.
                    pattern: ^[0-9a-f]{16}$
                    type: string
                  reachedAt:
                    description: When its canary had the new values and was available, which starts the bake.
                    nullable: true
                    type: string
                  retries:
                    description: >-
                      How often it was tried again after it was undone, as the pods were failing on
                      the old values.
                    format: int32
                    minimum: 0.0
                    type: integer
                  revision:
                    description: A revision with the new values.
                    pattern: ^[0-9a-f]{16}$
                    type: string
                  since:
                    description: When it got there.
                    type: string
                  stage:
                    description: How far it is.
                    type: string
                  watch:
                    description: What has been seen of its canary.
                    properties:
                      crashingBefore:
                        description: >-
                          How many pods kept crashing before the change, if they were at most half. They
                          are no sign of an outage.
                        format: int32
                        minimum: 0.0
                        type: integer
                      outageEndedAt:
                        description: When those pods had recovered. The canaries are not blamed for anything earlier.
                        nullable: true
                        type: string
                      outageSince:
                        description: >-
                          While pods without the change are failing too, the time from which their
                          troubles count.
                        nullable: true
                        type: string
                      setbacks:
                        description: >-
                          Crashes and spells of unreadiness in this bake. The first starts it again, and
                          the second is a failure.
                        items:
                          properties:
                            at:
                              description: When it happened.
                              type: string
                            attempt:
                              default: 0
                              description: The attempt that failed. `kubectl sluice retry` starts the next.
                              format: int32
                              minimum: 0.0
                              type: integer
                            evidence:
                              description: The pod that showed it.
                              nullable: true
                              properties:
                                container:
                                  description: The container that crashed or was unready.
                                  nullable: true
                                  type: string
                                exitCode:
                                  description: The code that it exited with.
                                  format: int32
                                  nullable: true
                                  type: integer
                                pod:
                                  description: The pod's name.
                                  type: string
                                reason:
                                  description: The container runtime's word for that exit, such as `Error` or `OOMKilled`.
                                  nullable: true
                                  type: string
                                uid:
                                  description: The pod's UID.
                                  type: string
                              required:
                              - pod
                              - uid
                              type: object
                            message:
                              description: What happened, and to which pod.
                              type: string
                            reason:
                              description: The kind of failure.
                              type: string
                            rotated:
                              description: "Set if rotated Secrets are at fault and not the config: the revision with their values. It lapses with those."
                              nullable: true
                              pattern: ^[0-9a-f]{16}$
                              type: string
                          required:
                          - at
                          - message
                          - reason
                          type: object
                        type: array
                    type: object
                required:
                - previous
                - revision
                - since
                - stage
                type: object
              sources:
                description: The versions of the sources whose content was last seen.
                items:
                  properties:
                    kind:
                      description: The source's kind.
                      enum:
                      - ConfigMap
                      - Secret
                      type: string
                    name:
                      description: The source's name.
                      type: string
                    resourceVersion:
                      description: The version that was read.
                      type: string
                  required:
                  - kind
                  - name
                  - resourceVersion
                  type: object
                type: array
              sourcesWantedAt:
                description: >-
                  When a new Job asked for the sources to be read without waiting for them to
                  settle. It goes once they have been.
                nullable: true
                type: string
              startRevision:
                description: The revision that a new pod starts on.
                nullable: true
                pattern: ^[0-9a-f]{16}$
                type: string
              step:
                description: The step that the rollout is at.
                nullable: true
                properties:
                  number:
                    description: >-
                      The step's position, from 1. One past the last means that the remaining pods
                      are moving.
                    format: int32
                    minimum: 0.0
                    type: integer
                  reachedAt:
                    description: When the step's pods were all updated, which starts its bake.
                    nullable: true
                    type: string
                required:
                - number
                type: object
              templates:
                description: The pod templates of the workloads that the set selects, if it has `dataFrom`.
                items:
                  properties:
                    earlier:
                      description: Its older templates, newest first, while they may have pods.
                      items:
                        properties:
                          revision:
                            description: What its pods keep.
                            pattern: ^[0-9a-f]{16}$
                            type: string
                          superseded:
                            description: >-
                              Whether the next template came with an edit. If not, they keep it only until
                              the progress deadline.
                            type: boolean
                          template:
                            description: A digest of the template.
                            pattern: ^[0-9a-f]{8}-[0-9a-f]{8}$
                            type: string
                        required:
                        - revision
                        - template
                        type: object
                      type: array
                    release:
                      description: >-
                        The revision that came together with this template, until it is current and the
                        workload has rolled it out.
                      nullable: true
                      properties:
                        failed:
                          description: >-
                            Whether one of them has been broken on it, or none was Ready when the next edit
                            came with a checksum.
                          type: boolean
                        revision:
                          description: What the template's pods start on.
                          pattern: ^[0-9a-f]{16}$
                          type: string
                      required:
                      - revision
                      type: object
                    seenAt:
                      default: "1970-01-01T00:00:00Z"
                      description: When that was.
                      type: string
                    template:
                      description: >-
                        A digest of its pod template. The sources were read after this template was
                        seen.
                      pattern: ^[0-9a-f]{8}-[0-9a-f]{8}$
                      type: string
                    trial:
                      description: >-
                        Present if this template's first pod is to be the canary, until that exists or,
                        in a Deployment, has come up.
                      nullable: true
                      properties:
                        claimedAt:
                          description: >-
                            When a new pod was given the update revision. The claim lapses soon, as the pod
                            may have been refused afterwards.
                          nullable: true
                          type: string
                        line:
                          description: The rollout that it belongs to.
                          pattern: ^[0-9a-f]{16}$
                          type: string
                      required:
                      - line
                      type: object
                    workload:
                      description: The workload's UID.
                      type: string
                  required:
                  - template
                  - workload
                  type: object
                type: array
              turn:
                description: >-
                  The rollout's place among those of other sets, if it is of an adopted workload
                  or under a policy.
                nullable: true
                properties:
                  askedAt:
                    description: When it joined the queue.
                    type: string
                  stage:
                    description: "`Going` counts against `maxConcurrentRollouts`, and `Beside` goes on without counting. `Exempt` is a rollback, a repair or a release."
                    enum:
                    - Waiting
                    - Going
                    - Beside
                    - Exempt
                    type: string
                  takenAt:
                    description: When it stopped waiting.
                    nullable: true
                    type: string
                  wait:
                    description: What it waits for.
                    nullable: true
                    properties:
                      canary:
                        description: The set that tries the change first, as `NAMESPACE/NAME`.
                        nullable: true
                        type: string
                      policy:
                        description: The policy that has it wait.
                        nullable: true
                        type: string
                      reason:
                        description: "`Frozen`, `OutsideWindow`, `Queued`, `WaitingForCanary` or `CanaryFailed`."
                        type: string
                      until:
                        description: When the window opens, or the canary's bake ends.
                        nullable: true
                        type: string
                    required:
                    - reason
                    type: object
                  yields:
                    description: How often it was stuck, and let another set go.
                    format: int32
                    minimum: 0.0
                    type: integer
                required:
                - askedAt
                - stage
                type: object
              uninjectedReplicas:
                default: 0
                description: >-
                  Pods that match the selector but were created without this set. Of an adopted
                  workload, its pods that are not covered.
                format: int32
                minimum: 0.0
                type: integer
              updateConfigMap:
                description: The immutable ConfigMap that holds the update revision.
                type: string
              updateCustomVersion:
                description: The `customVersion` of the update revision.
                type: string
              updateRevision:
                description: >-
                  The revision that the spec and its sources describe, leaving aside a queued
                  edit and a rotation that has not passed.
                nullable: true
                pattern: ^[0-9a-f]{16}$
                type: string
              updatedReadyReplicas:
                default: 0
                description: Updated pods that have been Ready for `minReadySeconds`.
                format: int32
                minimum: 0.0
                type: integer
              updatedReplicas:
                default: 0
                description: Those that have confirmed the update revision and are Ready.
                format: int32
                minimum: 0.0
                type: integer
            type: object
        required:
        - spec
        title: ConfigMapSet
        type: object
    served: true
    storage: true
    subresources:
      status: {}
