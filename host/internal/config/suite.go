package config

// A Suite is a test of the policies: every one of its calls, by each of its users through each of its agents.
type Suite struct {
	Place  Place
	Users  []string `yaml:"users" required:"true"`
	Agents []string `yaml:"agents"`
	Fixture
	Calls  map[string]SuiteCall `yaml:"calls" required:"true"`
	Expect []Expectation        `yaml:"expect"`
}

// A Fixture is what the host would find out for itself.
type Fixture struct {
	Scopes []string `yaml:"scopes"`
	Now    *Moment  `yaml:"now"`
	// Labels and Usage are those from before the call.
	Labels []string          `yaml:"labels"`
	Usage  map[string]string `yaml:"usage"`
	Facts  []JSON            `yaml:"facts"`
}

// A SuiteCall has a fixture that lies over its suite's.
type SuiteCall struct {
	Place Place
	Tool  string `yaml:"tool" required:"true"`
	Input JSON   `yaml:"input"`
	Fixture
}

// An Expectation is the outcome of some of a suite's cases. A nil list stands for all.
type Expectation struct {
	Place   Place
	Users   []string `yaml:"users"`
	Agents  []string `yaml:"agents"`
	Calls   []string `yaml:"calls"`
	Outcome string   `yaml:"outcome" required:"true" enum:"allow,warn,acknowledge,escalate,defer,deny,invalid"`
	Reasons []string `yaml:"reasons"`
}
