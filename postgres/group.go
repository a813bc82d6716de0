package postgres

import "sync"

// A grouper sends the requests of many streams together, with no timer: a lone
// request waits for one exchange with the server, and concurrent ones share it.
type grouper[Request any] struct {
	// send answers a group's requests. At most atOnce groups are under way.
	send   func([]Request)
	atOnce int
	// A group takes no more requests once their weights have reached maxWeight.
	weight    func(Request) int
	maxWeight int
	// spawn runs a function in the background.
	spawn func(func())

	mu      sync.Mutex
	queue   []Request
	running int
}

func (g *grouper[Request]) add(r Request) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.queue = append(g.queue, r)
	if g.running < g.atOnce {
		g.running++
		g.spawn(g.drain)
	}
}

func (g *grouper[Request]) drain() {
	for {
		g.mu.Lock()
		n := 0
		for weight := 0; n < len(g.queue) && weight < g.maxWeight; n++ {
			weight += g.weight(g.queue[n])
		}
		group := g.queue[:n]
		if g.queue = g.queue[n:]; n == 0 {
			g.queue = nil
			g.running--
		}
		g.mu.Unlock()
		if n == 0 {
			return
		}
		g.send(group)
	}
}
