package egress

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/toolgate/toolgate/host/internal/registry"
)

// A target is a URL, or a pattern for URLs, in the one spelling that is compared.
type target struct {
	scheme, host, port string
	// segments are decoded. In a pattern, anySegment and anyDepth stand among them.
	segments []string
}

// No decoded segment can equal these, as none has a slash.
const (
	anySegment = "/*"
	anyDepth   = "/**"
	anyLabel   = "*."
)

var defaultPorts = map[string]string{"http": "80", "https": "443"}

func parseTarget(u *url.URL, pattern bool) (t target, err error) {
	t = target{scheme: u.Scheme, port: cmp.Or(u.Port(), defaultPorts[u.Scheme])}
	if port, err := strconv.ParseUint(t.port, 10, 16); defaultPorts[u.Scheme] == "" || u.Host == "" || err != nil || strconv.FormatUint(port, 10) != t.port {
		return t, errors.New("it must start with https:// or http://, a host, and any port in plain digits")
	}
	if u.User != nil {
		return t, errors.New("it must not have a user name or password")
	}
	name, wildcard := u.Hostname(), ""
	if pattern && strings.HasPrefix(name, anyLabel) {
		name, wildcard = name[len(anyLabel):], anyLabel
	}
	if t.host, err = registry.Hostname(name); err != nil || wildcard != "" && t.literal() || u.Host[0] == '[' && !strings.Contains(t.host, ":") {
		return t, errors.New("its host must be a plain name or address; a * may stand only for the first label, as in *.example.com")
	}
	t.host = wildcard + t.host

	raw := strings.Split(strings.TrimPrefix(u.EscapedPath(), "/"), "/")
	for i, segment := range raw {
		last := i == len(raw)-1
		switch {
		case pattern && (segment == "*" || segment == "**" && last):
			segment = "/" + segment
		case pattern && strings.Contains(segment, "*"):
			return t, errors.New("in its path, a * must be a whole segment, and ** the last one")
		default:
			if segment, err = url.PathUnescape(segment); err != nil || !plainSegment(segment) && (segment != "" || !last) {
				return t, errors.New("its path must have no empty or dot segment, and no escaped slash")
			}
		}
		t.segments = append(t.segments, segment)
	}
	return t, nil
}

// Servers differ in what they take for a dot segment or a separator: some
// decode twice, and some drop a semicolon and what follows it.
var ambiguousSegment = regexp.MustCompile(`(?i)^\.{0,2} *(;|$)|[/\\]|%(25)*(2e|2f|5c|00)`)

func plainSegment(segment string) bool {
	return utf8.ValidString(segment) && !ambiguousSegment.MatchString(segment) && !strings.ContainsFunc(segment, unicode.IsControl)
}

func parsePattern(text string) (target, error) {
	if strings.ContainsAny(text, "?#") {
		return target{}, errors.New("it must have no query; bind query parameters with fields")
	}
	// Parsing would escape a path's * along with its other signs, unless those are escaped already.
	u, err := url.Parse(escapeUnsafe(text))
	if err != nil {
		return target{}, errors.New("it is not a URL")
	}
	return parseTarget(u, true)
}

func escapeUnsafe(text string) string {
	scheme, rest, _ := strings.Cut(text, "://")
	host, path, _ := strings.Cut(rest, "/")
	var escaped strings.Builder
	for _, b := range []byte(path) {
		if b <= ' ' || b > '~' || strings.IndexByte("\"<>\\^`{|}", b) >= 0 {
			fmt.Fprintf(&escaped, "%%%02X", b)
		} else {
			escaped.WriteByte(b)
		}
	}
	return scheme + "://" + host + "/" + escaped.String()
}

func matches(pattern, t target) bool {
	host := t.host
	if _, parent, ok := strings.Cut(host, "."); ok && strings.HasPrefix(pattern.host, anyLabel) {
		host = anyLabel + parent
	}
	wanted, segments := pattern.segments, t.segments
	if last := len(wanted) - 1; wanted[last] == anyDepth {
		wanted, segments = wanted[:last], segments[:min(last, len(segments))]
	}
	return pattern.scheme == t.scheme && pattern.host == host && pattern.port == t.port &&
		slices.EqualFunc(wanted, segments, func(want, got string) bool { return want == got || want == anySegment && got != "" })
}

// literal reports whether the host means one address, with no look-up.
func (t target) literal() bool {
	_, err := netip.ParseAddr(t.host)
	return err == nil || t.host == "localhost"
}

func (t target) loopback() bool {
	address, _ := netip.ParseAddr(t.host)
	return t.host == "localhost" || address.IsLoopback()
}

func (t target) inTheClear() bool { return t.scheme == "http" && !t.loopback() }

func (t target) authority() string {
	return strings.TrimSuffix(net.JoinHostPort(t.host, t.port), ":"+defaultPorts[t.scheme])
}

func (t target) origin() string { return t.scheme + "://" + t.authority() }
