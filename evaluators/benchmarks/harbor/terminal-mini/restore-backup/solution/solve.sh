#!/bin/bash
cd /app/backups
mkdir -p /srv/site
last=nothing
while info=$(grep -lx "builds on: $last" */INFO) && (cd "${info%/*}" && sha256sum -c SHA256SUMS); do
    last=${info%/*}
    sed -n 's/^removes: //p' "$info" | while read -r path; do rm "/srv/site/$path"; done
    cp -r "$last/files/." /srv/site
done
chmod 600 /srv/site/config/private.ini
echo "$last" >/app/restored.txt
