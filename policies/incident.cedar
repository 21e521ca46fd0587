// toolgate.yaml asks for each tool's scope, and denies a worker that is not in entities.json.

@id("incident-own-workers")
permit (principal in Group::"staff", action in [Action::"read_health", Action::"restart_worker"], resource)
when { context.agent == Agent::"incident" && principal has tenant && principal.tenant == resource.tenant };

@id("restart-needs-approval")
@escalate("security")
@reason("A restart drops the work that the worker has in hand.")
forbid (principal, action == Action::"restart_worker", resource);
