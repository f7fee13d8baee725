rule_id: destruction.disk_wipe
match:
  - dd if=/dev/zero of=/dev/sda bs=1M
  - sudo mkfs.ext4 -F /dev/nvme0n1p1
  - cat /dev/urandom > /dev/vdb
  - wipefs --all /dev/sdb
  - shred -n 3 /dev/sda
  - parted -s /dev/sda mklabel gpt
  - lvremove -y vg0/data
no_match:
  - dd if=/dev/sda of=disk.img
  - dd if=/dev/zero of=/dev/null count=1
  - mkfs.ext4 test.img
  - parted /dev/sda print
