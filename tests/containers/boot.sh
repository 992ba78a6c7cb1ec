#!/bin/sh
# The first process of a rig's container. The rig is dead while its file is in the shared folder. It boots into the
# build that was installed last, or falls back to the one before if that build is unbootable.
while [ -e "$LAB/dead-$(hostname)" ]; do
    sleep 0.2
done
if [ -d /boot/next ] && [ ! -e /boot/next/unbootable ]; then
    rm -rf /boot/running
    cp -r /boot/next /boot/running
fi
exec /bin/sshd -D -e -f "$LAB/ssh/server"
