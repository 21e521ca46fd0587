package workbench

import (
	"encoding/xml"
	"slices"
	"strings"
)

type junitSuites struct {
	XMLName xml.Name `xml:"testsuites"`
	junitCounts
	Suites []*junitSuite `xml:"testsuite"`
}

type junitCounts struct {
	Name     string `xml:"name,attr"`
	Tests    int    `xml:"tests,attr"`
	Failures int    `xml:"failures,attr"`
	Errors   int    `xml:"errors,attr"`
}

type junitSuite struct {
	junitCounts
	Cases []junitCase `xml:"testcase"`
}

type junitCase struct {
	Name    string        `xml:"name,attr"`
	Class   string        `xml:"classname,attr"`
	File    string        `xml:"file,attr"`
	Line    int           `xml:"line,attr,omitempty"`
	Failure *junitFailure `xml:"failure"`
}

type junitFailure struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// JUnit writes the run, and any further cases, in the form that CI systems show.
func (run *TestRun) JUnit(further ...Case) ([]byte, error) {
	all := junitSuites{Name: "toolgate policy test", Tests: len(run.Cases) + len(further)}
	var suite *junitSuite
	for _, c := range slices.Concat(run.Cases, further) {
		if suite == nil || suite.Name != c.File {
			suite = &junitSuite{Name: c.File}
			all.Suites = append(all.Suites, suite)
		}
		one := junitCase{Name: c.Name, Class: c.File, File: c.File, Line: c.Line}
		if c.Failure != "" {
			one.Failure = &junitFailure{c.Failure, strings.Join(c.Explanation.Lines(), "\n")}
			suite.Failures, all.Failures = suite.Failures+1, all.Failures+1
		}
		suite.Tests, suite.Cases = suite.Tests+1, append(suite.Cases, one)
	}
	encoded, err := xml.MarshalIndent(all, "", " ")
	return []byte(xml.Header + string(encoded) + "\n"), err
}
