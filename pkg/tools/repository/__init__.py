"""What a repository deploys: its files, overlays, charts and GitOps objects, read offline as each tool would."""
