@id("finance-refunds")
permit (principal in Group::"finance", action == Action::"payment_refund", resource);

// With no amount, the whole payment is refunded. So each limit says what is within it.
@id("refund-over-100")
@acknowledge("This refunds more than 100.")
forbid (principal, action == Action::"payment_refund", resource)
unless { context.input has amount && context.input.amount.lessThanOrEqual(decimal("100.0")) };

@id("refund-over-1000")
@reason("Refunds need an amount, of up to 1,000.")
forbid (principal, action == Action::"payment_refund", resource)
unless { context.input has amount && context.input.amount.lessThanOrEqual(decimal("1000.0")) };
