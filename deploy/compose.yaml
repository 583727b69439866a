# A coordinator and three sites on one machine, for a rehearsal. See docs/coordinator.md.
# DATA is a folder with the subfolders north, south and east, readable by user 10001.
name: mammofed

x-service: &service
  image: mammofed
  pull_policy: never
  restart: on-failure
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-site: &site
  <<: *service
  depends_on: [coordinator]
  command:
    - sh
    - -ec
    - |
      if [ ! -f home/site.toml ]; then
        until [ -f "/invitations/$$SITE.toml" ]; do sleep 1; done
        mammofed-site join home --invite "/invitations/$$SITE.toml" --data /data
      fi
      exec mammofed-site run home

services:
  coordinator:
    <<: *service
    volumes:
      - coordinator:/state
      - invitations:/invitations
    command:
      - sh
      - -ec
      - |
        [ -f dir/coordinator.toml ] || mammofed init dir --address coordinator:8443
        for site in north south east; do
          file="/invitations/$$site.toml"
          [ -f "$$file" ] || mammofed invite dir "$$site" --out "$$file"
        done
        exec mammofed serve dir

  north:
    <<: *site
    environment: {SITE: north}
    volumes:
      - north:/state
      - invitations:/invitations:ro
      - ${DATA:?name the data folder}/north:/data:ro

  south:
    <<: *site
    environment: {SITE: south}
    volumes:
      - south:/state
      - invitations:/invitations:ro
      - ${DATA:?name the data folder}/south:/data:ro

  east:
    <<: *site
    environment: {SITE: east}
    volumes:
      - east:/state
      - invitations:/invitations:ro
      - ${DATA:?name the data folder}/east:/data:ro

volumes:
  coordinator:
  invitations:
  north:
  south:
  east:
