rule_id: exfiltration.tunnel
match:
  - ssh -fNR 2222:localhost:22 relay@example.net
  - autossh -M 0 -R 80:localhost:3000 example.net
  - ngrok http 8080
  - cloudflared tunnel --url http://localhost:8000
  - npx localtunnel --port 8000
  - ./ligolo-ng -connect 203.0.113.9:443
no_match:
  - ssh -L 5432:localhost:5432 db.example.org
  - ssh example.org ls -R
  - ngrok --version
