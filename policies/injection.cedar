// Text that an outsider wrote can steer an agent. If the agent has private data too, all
// that it lacks is a way out. toolgate.yaml and entities.json say what has which label.

@id("untrusted-and-private")
@acknowledge("This agent has read untrusted text and private data, and this call can send data out.")
forbid (principal, action, resource)
when { context.egress && context.labels.containsAll(["untrusted", "private"]) };
