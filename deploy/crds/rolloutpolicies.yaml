# Generated from crates/api by `cargo xtask generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: rolloutpolicies.sluice.dev
spec:
  group: sluice.dev
  names:
    kind: RolloutPolicy
    plural: rolloutpolicies
    shortNames:
    - rop
    singular: rolloutpolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.state
      name: State
      type: string
    - jsonPath: .status.sets
      name: Sets
      type: integer
    - jsonPath: .status.rolling
      name: Rolling
      type: integer
    - jsonPath: .spec.maxConcurrentRollouts
      name: Max
      type: integer
    - jsonPath: .status.waiting
      name: Waiting
      type: integer
    - jsonPath: .status.stalled
      name: Stalled
      type: integer
    - jsonPath: .status.nextWindowAt
      name: Next window
      type: string
    - jsonPath: .status.conditions[?(@.type=="Healthy")].reason
      name: Health
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Healthy")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A RolloutPolicy says when and how the sets of some namespaces roll out, and who
          is told.
        properties:
          spec:
            description: Limits, a default strategy and notifications for the sets of some namespaces.
            properties:
              frozen:
                default: false
                description: No pod is moved to a new revision while this is true.
                type: boolean
              maxConcurrentRollouts:
                description: How many sets may roll out at once, in all its namespaces together.
                format: int32
                maximum: 100000.0
                minimum: 1.0
                nullable: true
                type: integer
              namespaceSelector:
                description: The namespaces that it governs. Absent or empty means all.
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
              notify:
                description: Who is told.
                items:
                  properties:
                    format:
                      default: json
                      description: "`slack` for an incoming webhook of Slack's, or `json`."
                      enum:
                      - slack
                      - json
                      type: string
                    "on":
                      description: What it is told of. By default `Failed`, `Stalled` and `AwaitingPromotion`.
                      items:
                        enum:
                        - Failed
                        - Stalled
                        - AwaitingPromotion
                        - RolledOut
                        type: string
                      maxItems: 10
                      type: array
                    secretRef:
                      description: |-
                        A Secret in Sluice's namespace. Its key `url` is the address. It may also have `token`, or `username` and
                        `password`; `ca.crt`; and `header.NAME` for each further header.
                      properties:
                        name:
                          description: The Secret's name.
                          type: string
                      required:
                      - name
                      type: object
                    "true":
                      description: >-
                        The same as `on`, which kubectl and Helm turn into `true` unless it is in
                        quotes.
                      items:
                        enum:
                        - Failed
                        - Stalled
                        - AwaitingPromotion
                        - RolledOut
                        type: string
                      maxItems: 10
                      type: array
                  required:
                  - secretRef
                  type: object
                maxItems: 10
                type: array
              updateStrategy:
                description: The strategy of adopted workloads. A workload's own annotations win over it.
                nullable: true
                properties:
                  analysis:
                    description: Prometheus queries that judge a revision.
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
                    description: Move the pods of a failed revision back.
                    nullable: true
                    type: boolean
                  maxUnavailable:
                    description: "How many of a workload's pods may be moving or unavailable: a number, or a percentage rounded up."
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
                    description: How long a pod must be Ready on a revision before the next may move.
                    format: int32
                    maximum: 86400.0
                    minimum: 0.0
                    nullable: true
                    type: integer
                  probationSeconds:
                    description: A revision can still fail for this long after it has reached every pod.
                    format: int32
                    maximum: 604800.0
                    minimum: 0.0
                    nullable: true
                    type: integer
                  progressDeadlineSeconds:
                    description: A set is `Stalled` after this long without progress.
                    format: int32
                    maximum: 604800.0
                    minimum: 1.0
                    nullable: true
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
                    nullable: true
                    type: array
                  unhealthySeconds:
                    description: A pod that was healthy and stays unready this long on a new revision fails it.
                    format: int32
                    maximum: 86400.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                type: object
              windows:
                description: When a rollout may begin. With none, it may at any time.
                items:
                  properties:
                    cron:
                      description: "When it opens: minute, hour, day of the month, month and day of the week, as for a CronJob."
                      maxLength: 200
                      type: string
                    durationMinutes:
                      description: How long it stays open.
                      format: int32
                      maximum: 44640.0
                      minimum: 1.0
                      type: integer
                    timeZone:
                      description: A name from the tz database, such as `Europe/Berlin`. By default `UTC`.
                      maxLength: 64
                      nullable: true
                      type: string
                  required:
                  - cron
                  - durationMinutes
                  type: object
                maxItems: 20
                type: array
            type: object
          status:
            default:
              observedGeneration: 0
            description: What the policy's sets are doing.
            nullable: true
            properties:
              conditions:
                description: "`Healthy`, which is false with the reason `InvalidSpec` or `ReceiverFailing`."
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
              namespaces:
                default: 0
                description: The namespaces that it selects.
                format: int32
                minimum: 0.0
                type: integer
              nextWindowAt:
                description: While no window is open, when the next one opens.
                nullable: true
                type: string
              observedGeneration:
                default: 0
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              receivers:
                description: One for each entry of `notify`.
                items:
                  properties:
                    deliveredAt:
                      description: When it last accepted any.
                      nullable: true
                      type: string
                    error:
                      description: What is wrong with its Secret, or how the last request failed.
                      nullable: true
                      type: string
                    pending:
                      default: 0
                      description: Notifications that it has yet to accept.
                      format: int32
                      minimum: 0.0
                      type: integer
                    retryAt:
                      description: After a failure, when it is tried again.
                      nullable: true
                      type: string
                    secret:
                      default: ""
                      description: The name of its Secret.
                      type: string
                  type: object
                type: array
              rolling:
                default: 0
                description: Those that count against `maxConcurrentRollouts`.
                format: int32
                minimum: 0.0
                type: integer
              sets:
                default: 0
                description: Their sets.
                format: int32
                minimum: 0.0
                type: integer
              stalled:
                default: 0
                description: Those that are `Stalled`, with those that another's failure holds.
                format: int32
                minimum: 0.0
                type: integer
              state:
                description: Whether it lets a rollout begin now.
                enum:
                - Open
                - OutsideWindow
                - Frozen
                - null
                nullable: true
                type: string
              waiting:
                default: 0
                description: Those that wait for a policy, for another set or for a person.
                format: int32
                minimum: 0.0
                type: integer
            type: object
        required:
        - spec
        title: RolloutPolicy
        type: object
    served: true
    storage: true
    subresources:
      status: {}
