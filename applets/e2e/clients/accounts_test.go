//go:build clients && linux

package clients_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"math/big"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"time"
)

// accounts plays Anthropic and OpenAI under their real names, for a subscription. It is
// reached as the person's own proxy, with a certificate that their variables trust.
type accounts struct {
	model http.Handler

	mu        sync.Mutex
	issued    int             // pairs of tokens
	spent     map[string]bool // refresh tokens
	reused    int             // how often one of those was sent again
	valid     map[string]bool // access tokens
	requested []string        // each host and path
}

// startAccounts returns the variables that lead a client there.
func (s *swarm) startAccounts() (*accounts, []string) {
	a := &accounts{model: &mock{answer: s.answer}, spent: map[string]bool{}, valid: map[string]bool{}}
	authority, leaf := s.certificates("api.anthropic.com", "platform.claude.com", "auth.openai.com", "chatgpt.com")
	s.writeAll(s.dir, map[string]string{"ca.pem": authority})
	secure := httptest.NewUnstartedServer(a)
	secure.TLS = &tls.Config{Certificates: []tls.Certificate{leaf}}
	secure.StartTLS()
	s.Cleanup(secure.Close)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		server, err := net.Dial("tcp", secure.Listener.Addr().String())
		if err != nil {
			return
		}
		defer server.Close()
		client, _, _ := http.NewResponseController(w).Hijack()
		defer client.Close()
		io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		go io.Copy(client, server)
		io.Copy(server, client)
	}))
	s.Cleanup(proxy.Close)
	ca := s.dir + "/ca.pem"
	return a, []string{"HTTPS_PROXY=" + proxy.URL, "SSL_CERT_FILE=" + ca, "NODE_EXTRA_CA_CERTS=" + ca}
}

func (s *swarm) certificates(names ...string) (authority string, leaf tls.Certificate) {
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	from, until := time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	ca := &x509.Certificate{SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: "Made up"}, IsCA: true,
		BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign, NotBefore: from, NotAfter: until}
	server := &x509.Certificate{SerialNumber: big.NewInt(2), Subject: pkix.Name{CommonName: names[0]}, DNSNames: names,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}, NotBefore: from, NotAfter: until}
	sign := func(template *x509.Certificate) []byte {
		signed, err := x509.CreateCertificate(rand.Reader, template, ca, &key.PublicKey, key)
		if err != nil {
			s.Fatal(err)
		}
		return signed
	}
	authority = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: sign(ca)}))
	return authority, tls.Certificate{Certificate: [][]byte{sign(server)}, PrivateKey: key}
}

func (a *accounts) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	a.mu.Lock()
	a.requested = append(a.requested, r.Host+r.URL.Path)
	valid := a.valid[strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")]
	a.mu.Unlock()
	answer := func(body object) {
		w.Header().Set("Content-Type", "application/json")
		io.WriteString(w, encode(body))
	}
	switch path := r.URL.Path; {
	case strings.HasSuffix(path, "/deviceauth/usercode"):
		answer(object{"device_auth_id": "device", "user_code": "ABCD-1234", "interval": "1"})
	case strings.HasSuffix(path, "/deviceauth/token"):
		answer(object{"authorization_code": "code", "code_challenge": "challenge", "code_verifier": "verifier"})
	case strings.HasSuffix(path, "/oauth/token"):
		if tokens := a.exchange(r); tokens != nil {
			answer(tokens)
		} else {
			http.Error(w, `{"error":"invalid_grant"}`, http.StatusBadRequest)
		}
	case !valid:
		fail(w, path, http.StatusUnauthorized)
	case path == "/api/oauth/profile":
		answer(object{"account": object{"uuid": "account", "email": "swarm@example.com"},
			"organization": object{"uuid": "organization", "organization_type": "claude_max"}})
	case strings.HasSuffix(path, "/accounts/check"):
		answer(object{"accounts": []object{{"id": "account", "workspace_backend_origin": "https://chatgpt.com",
			"account_routing_override": "NO_CONSTRAINT"}}})
	case r.Header.Get("Upgrade") != "":
		w.WriteHeader(http.StatusUpgradeRequired) // Codex then does without a WebSocket
	default:
		a.model.ServeHTTP(w, r)
	}
}

// exchange issues new tokens, unless the request has a refresh token that was spent before.
func (a *accounts) exchange(r *http.Request) object {
	raw, _ := io.ReadAll(r.Body)
	form, _ := url.ParseQuery(string(raw))
	body := object{"refresh_token": form.Get("refresh_token")}
	_ = json.Unmarshal(raw, &body) // or it was a form
	old := text(body["refresh_token"])
	if old != "" {
		time.Sleep(3 * time.Second) // a slow answer, so that the other workers come upon the old token
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.spent[old] {
		a.reused++
		return nil
	}
	a.spent[old] = old != ""
	a.issued++
	claims := encode(object{"exp": time.Now().Add(8 * time.Hour).Unix(), "jti": a.issued, "email": "swarm@example.com",
		"https://api.openai.com/auth": object{"chatgpt_account_id": "account", "chatgpt_plan_type": "plus"}})
	access := "e30." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + ".signature"
	a.valid[access] = true
	return object{"access_token": access, "id_token": access, "refresh_token": fmt.Sprint("refresh-", a.issued),
		"token_type": "Bearer", "expires_in": 8 * 3600, "scope": "user:inference user:profile user:mcp_servers"}
}

// expire ends every access token.
func (a *accounts) expire() {
	a.mu.Lock()
	defer a.mu.Unlock()
	clear(a.valid)
}
