useradd --uid 1000 --user-group --groups sudo --shell /bin/bash --create-home user
chmod 755 /home/user
echo 'user ALL=(ALL:ALL) NOPASSWD: ALL' >/etc/sudoers.d/user
chmod 440 /etc/sudoers.d/user
chmod 700 /var/lib/hob/services

exec bash install.sh
