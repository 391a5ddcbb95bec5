# Generated from crates/api by `cargo xtask generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: configmapsetpodstatuses.sluice.dev
spec:
  group: sluice.dev
  names:
    categories:
    - sluice
    kind: ConfigMapSetPodStatus
    plural: configmapsetpodstatuses
    shortNames:
    - cmps
    singular: configmapsetpodstatus
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.setName
      name: Set
      type: string
    - jsonPath: .status.podName
      name: Pod
      type: string
    - jsonPath: .status.assignedRevision
      name: Assigned
      type: string
    - jsonPath: .status.acceptedRevision
      name: Accepted
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.verified
      name: Verified
      priority: 1
      type: boolean
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A ConfigMapSetPodStatus is what one pod reports about one ConfigMapSet. Sluice
          writes it.
        properties:
          spec:
            description: The pod and the set that this object is about.
            properties:
              podUid:
                description: The pod's UID.
                type: string
              setName:
                description: The set's name.
                type: string
            required:
            - podUid
            - setName
            type: object
          status:
            description: The pod's latest report.
            nullable: true
            properties:
              acceptedRevision:
                description: The last revision that took effect.
                nullable: true
                pattern: ^[0-9a-f]{16}$
                type: string
              assignedRevision:
                description: That assignment's revision.
                nullable: true
                pattern: ^[0-9a-f]{16}$
                type: string
              assignment:
                default: 0
                description: >-
                  The number of the assignment that the report is about. The starting revision is
                  0.
                format: int32
                minimum: 0.0
                type: integer
              deletionRefused:
                description: >-
                  Whether `drainingSince` is owed to a refused deletion, and so outlasts a
                  restart.
                type: boolean
              deliveredRevision:
                description: The revision whose files are in the pod now.
                nullable: true
                pattern: ^[0-9a-f]{16}$
                type: string
              drainingSince:
                description: >-
                  When the deletion guard first refused to let the pod go, or a restart began to
                  wait for its work.
                nullable: true
                type: string
              hub:
                description: >-
                  The reconciler pod that holds the agent's stream. It is absent while the agent
                  is disconnected.
                nullable: true
                type: string
              lostAssignment:
                description: >-
                  The assignment that the agent had when it lost its files, as in a reboot. It
                  goes once the pod has caught up.
                format: int32
                minimum: 0.0
                nullable: true
                type: integer
              message:
                description: The same in a sentence.
                type: string
              phase:
                default: Applying
                description: How far the pod is with the assignment.
                enum:
                - Applying
                - Draining
                - Restarting
                - Accepted
                - Refused
                type: string
              podName:
                default: ""
                description: The pod's name.
                type: string
              reason:
                description: >-
                  In a word, what the pod is waiting for, why it refused, or why `verify` proved
                  nothing.
                type: string
              refusedRevision:
                description: >-
                  The revision that the pod last refused. It stays, with its reason, until the
                  pod accepts a new one.
                nullable: true
                pattern: ^[0-9a-f]{16}$
                type: string
              restartRequest:
                description: Names the restart that the agent last asked for.
                type: string
              since:
                description: When it got there.
                nullable: true
                type: string
              verified:
                default: false
                description: Whether `verify` confirmed the accepted revision.
                type: boolean
            type: object
        required:
        - spec
        title: ConfigMapSetPodStatus
        type: object
    served: true
    storage: true
    subresources:
      status: {}
