# The conformance scenarios, and single checks, that do not apply. Any other failure fails CI, and so does a pass here.
client: []
server:
  # The newest specification deprecates logging, sampling and roots.
  - logging-set-level
  - tools-call-with-logging
  - tools-call-sampling
  - input-required-result-basic-sampling
  - input-required-result-basic-list-roots
  - input-required-result-multiple-input-requests
  - input-required-result-capability-check
  # A skill's answer and its prompt are text.
  - tools-call-image
  - tools-call-audio
  - tools-call-embedded-resource
  - tools-call-mixed-content
  - prompts-get-embedded-resource
  - prompts-get-with-image
  # A skill's one argument is `task`.
  - tools-call-elicitation
  - prompts-get-with-args
  - json-schema-2020-12
  - http-custom-header-server-validation
  # The resources are skills' files, so none is at the suite's test:// addresses.
  - resources-read-text
  - resources-read-binary
  - resources-templates-read
  # They want the very fields and keys of the suite's own forms.
  - elicitation-sep1034-defaults
  - elicitation-sep1330-enums
  - input-required-result-basic-elicitation
  - input-required-result-ignore-extra-params
  # No prompt asks anything, and no tool needs a capability of the client.
  - input-required-result-non-tool-request
  - server-stateless:sep-2575-server-rejects-undeclared-capability
  - server-stateless:sep-2575-missing-capability-http-400
  # The server offers no completion, no subscriptions and no tasks.
  - completion-complete
  - resources-subscribe
  - resources-unsubscribe
  - tasks-lifecycle
  - tasks-capability-negotiation
  - tasks-wire-fields
  - tasks-request-state-removal
  - tasks-mrtr-input
  - tasks-request-headers
  - tasks-dispatch-and-envelope
  - tasks-required-task-error
  - tasks-mrtr-composition
