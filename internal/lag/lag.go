// Package lag keeps track of a process's subscribers, and of how far behind each is.
//
// A subscriber only notes the time of the oldest record that it has yet to deliver, once for each page.
// Whoever reports works out the lag, so that of a subscriber which has stalled goes on growing.
package lag

import (
	"iter"
	"sync"
	"sync/atomic"
	"time"

	"github.com/streambed/streambed"
)

// A Kind says how a subscriber reads. It is a metric's tag.
type Kind string

// The kinds of subscriber.
const (
	Go   Kind = "go"
	HTTP Kind = "http"
	Chat Kind = "chat"
)

// Kinds has them all.
var Kinds = []Kind{Go, HTTP, Chat}

// A Group is the subscribers that are reported together.
type Group struct {
	Kind      Kind
	Namespace string
}

// A Tracker has a [Set]. The provider that an HTTP handler is given can be one.
type Tracker interface{ Subscribers() *Set }

// Join adds a subscriber to the provider's set. It returns nil if the provider is no [Tracker].
func Join(provider any, kind Kind, namespace string) *Subscriber {
	tracker, ok := provider.(Tracker)
	if !ok {
		return nil
	}
	return tracker.Subscribers().Join(kind, namespace)
}

// A Set is the subscribers of one provider. The zero Set is empty.
type Set struct {
	mu      sync.Mutex
	members map[*Subscriber]struct{}
}

// Join adds a subscriber, until it leaves.
func (set *Set) Join(kind Kind, namespace string) *Subscriber {
	s := &Subscriber{set: set, group: Group{kind, namespace}, joinedMillis: time.Now().UnixMilli()}
	set.mu.Lock()
	defer set.mu.Unlock()
	if set.members == nil {
		set.members = map[*Subscriber]struct{}{}
	}
	set.members[s] = struct{}{}
	return s
}

// A Summary says how many subscribers there are, and the greatest lag among them.
type Summary struct {
	Count int
	Lag   time.Duration
}

// Plus returns the summary of two sets of subscribers together.
func (s Summary) Plus(other Summary) Summary {
	return Summary{s.Count + other.Count, max(s.Lag, other.Lag)}
}

// Summarize returns the summary of each group that has a subscriber.
func (set *Set) Summarize(now time.Time) map[Group]Summary {
	groups := map[Group]Summary{}
	set.mu.Lock()
	defer set.mu.Unlock()
	for s := range set.members {
		groups[s.group] = groups[s.group].Plus(Summary{1, s.lag(now)})
	}
	return groups
}

// A Subscriber is one live read. The methods of a nil one do nothing.
type Subscriber struct {
	set          *Set
	group        Group
	joinedMillis int64
	// oldestMillis is the time of the first record that it is delivering, or 0 if it has caught up.
	oldestMillis atomic.Int64
}

// lag counts from the subscriber's start at the earliest: one that reads an old stream has not kept its records waiting.
func (s *Subscriber) lag(now time.Time) time.Duration {
	oldest := s.oldestMillis.Load()
	if oldest == 0 {
		return 0
	}
	return max(now.Sub(time.UnixMilli(max(oldest, s.joinedMillis))), 0)
}

// Delivering notes the time of the first of the records that the subscriber is about to deliver. A zero time changes nothing.
func (s *Subscriber) Delivering(first time.Time) {
	if s != nil && !first.IsZero() {
		s.oldestMillis.Store(first.UnixMilli())
	}
}

// Delivered notes that it has delivered them, and whether it knows of more.
func (s *Subscriber) Delivered(more bool) {
	if s != nil && !more {
		s.oldestMillis.Store(0)
	}
}

// Leave takes the subscriber out of its set.
func (s *Subscriber) Leave() {
	if s == nil {
		return
	}
	s.set.mu.Lock()
	defer s.set.mu.Unlock()
	delete(s.set.members, s)
}

// Follow passes on pages. Each counts as delivered once the loop's body has run.
func (s *Subscriber) Follow(pages iter.Seq2[streambed.Page, error]) iter.Seq2[streambed.Page, error] {
	return func(yield func(streambed.Page, error) bool) {
		pages(func(page streambed.Page, err error) bool {
			s.Delivering(FirstTime(&page))
			goOn := yield(page, err)
			s.Delivered(page.More)
			return goOn
		})
	}
}

// FirstTime returns the time of a page's first record, or zero if it has none.
func FirstTime(page *streambed.Page) time.Time {
	if len(page.Records) == 0 {
		return time.Time{}
	}
	return page.Records[0].Time
}
