package backup

// These are for the tests, which import this package through testkit.
var (
	Read   = read
	Tables = tables
)
