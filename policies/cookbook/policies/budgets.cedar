// toolgate.yaml declares the counter. It has this call's amount in it, so many small calls get no further than one large one.

@id("finance-transfers")
permit (principal in Group::"finance", action == Action::"payment_transfer", resource);

@id("over-500-a-day")
@escalate("finance")
forbid (principal, action == Action::"payment_transfer", resource)
when { context.usage.transferred > 500 };

@id("over-5000-a-day")
@defer
@reason("The day's budget is spent.")
forbid (principal, action == Action::"payment_transfer", resource)
when { context.usage.transferred > 5000 };
