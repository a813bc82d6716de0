package provider

import "github.com/streambed/streambed/web"

// DistrustfulHandler is [Provider.Handler], but that every request is due to ask whether its attempt is still running.
func (p *Provider) DistrustfulHandler(authorize web.Authorizer, options web.Options) (*web.Handler, error) {
	return p.handler(authorize, options, newForeignAttempts(p, 0))
}
