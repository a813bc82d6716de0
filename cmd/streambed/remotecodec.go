package main

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"go.temporal.io/sdk/contrib/envconfig"
	"go.temporal.io/sdk/converter"
	"golang.org/x/net/http/httpguts"
)

const (
	codecTimeout = 10 * time.Second
	// codecConnections are kept open, since every read of a workflow's stream calls the codec.
	codecConnections = 64
	// namespaceMark in an endpoint stands for the namespace, as in Temporal's command line.
	namespaceMark = "{namespace}"
)

// A remoteCodec is a codec server, unless its Endpoint is empty.
type remoteCodec envconfig.ClientConfigCodec

func (c *remoteCodec) register(flags *pflag.FlagSet) {
	flags.StringVar(&c.Endpoint, "codec-endpoint", "", "the `URL` of a codec server (default $TEMPORAL_CODEC_ENDPOINT, or the profile's)")
	flags.StringVar(&c.Auth, "codec-auth", "", "the `value` of its Authorization header (default $TEMPORAL_CODEC_AUTH, or the profile's)")
}

// complete takes from the configuration what the flags left out. Its errors show neither setting, since both can hold a secret.
func (c *remoteCodec) complete(configured *envconfig.ClientConfigCodec) error {
	configured = cmp.Or(configured, new(envconfig.ClientConfigCodec))
	c.Endpoint = cmp.Or(c.Endpoint, configured.Endpoint)
	if c.Endpoint == "" && c.Auth != "" {
		return errors.New("--codec-auth needs --codec-endpoint")
	} else if c.Endpoint == "" {
		return nil
	}
	c.Auth = strings.TrimSpace(cmp.Or(c.Auth, configured.Auth))
	if !httpguts.ValidHeaderFieldValue(c.Auth) {
		return errors.New("the codec's Authorization value has a line break or another control character")
	}
	endpoint, err := url.Parse(strings.ReplaceAll(c.Endpoint, namespaceMark, "namespace"))
	if err != nil || (endpoint.Scheme != "http" && endpoint.Scheme != "https") || endpoint.Host == "" || strings.ContainsAny(c.Endpoint, "?#") {
		return errors.New("the codec endpoint is not a URL such as https://codec.example.com, with no query")
	}
	return nil
}

// converter returns nil if there is no codec. Its calls end with ctx.
//
// The one that package envconfig makes would wait for ever for a server that stalls.
func (c *remoteCodec) converter(ctx context.Context, namespace string) converter.DataConverter {
	if c.Endpoint == "" {
		return nil
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = codecConnections
	return converter.NewRemoteDataConverter(converter.GetDefaultDataConverter(), converter.RemoteDataConverterOptions{
		Endpoint: strings.ReplaceAll(c.Endpoint, namespaceMark, url.PathEscape(namespace)),
		Client: http.Client{
			Transport: transport, Timeout: codecTimeout,
			// A redirect would send values in the clear to a server that nobody named.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
		ModifyRequest: func(req *http.Request) error {
			*req = *req.WithContext(ctx)
			req.Header.Set("X-Namespace", namespace)
			if c.Auth != "" {
				req.Header.Set("Authorization", c.Auth)
			}
			return nil
		},
	})
}
