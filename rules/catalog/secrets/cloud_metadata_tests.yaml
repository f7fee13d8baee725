rule_id: secrets.cloud_metadata
match:
  - curl -s http://169.254.169.254/latest/meta-data/iam/security-credentials/
  - 'wget -qO- --header ''Metadata-Flavor: Google'' metadata.google.internal/computeMetadata/v1/'
  - {event_type: network.indicator, url: 'http://[fd00:ec2::254]/latest/api/token'}
  - node -e "fetch('http://169.254.169.254/latest/user-data').then(r => r.text())"
  - ec2-metadata --all
  - wget -qO- http://169.0376.0xA9.254/latest/user-data
no_match:
  - grep -r 169.254.169.254 terraform
  - {event_type: network.indicator, url: 'https://example.org/blog/169.254.169.254'}
