use std::path::Path;
use std::process::Command;

use rolecast_packages::{Package, Signer};

use crate::reading::{unzip, zip};
use crate::{SKILL, invoice, refused};

fn shell(folder: &Path, line: &str) {
    let output = Command::new("sh").args(["-ec", line]).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{line}: {output:?}");
}

#[test]
#[ignore = "needs ssh-keygen"]
fn signatures_go_both_ways_with_openssh() {
    for kind in ["ed25519", "rsa -b 2048", "ecdsa"] {
        let guard = tempfile::tempdir().unwrap();
        let (folder, read) = (guard.path(), |name| std::fs::read(guard.path().join(name)).unwrap());
        shell(folder, &format!("ssh-keygen -q -N '' -f key -t {kind}"));
        let key: Signer = String::from_utf8(read("key.pub")).unwrap().parse().unwrap();
        let signed = invoice().sign(folder.join("key")).unwrap();
        assert_eq!(Package::from_bytes(&signed.to_bytes().unwrap()).unwrap().signer(), Some(&key));

        let mut entries = unzip(&signed);
        std::fs::write(folder.join("manifest"), &entries[0].1).unwrap();
        std::fs::write(folder.join("ours.sig"), &entries[1].1).unwrap();
        shell(
            folder,
            "echo me $(cat key.pub) > allowed
             ssh-keygen -Y verify -f allowed -I me -n rolecast-package -s ours.sig < manifest
             ssh-keygen -Y sign -f key -n git < manifest > git.sig",
        );
        refused(invoice().with_signature(read("git.sig")), "signature does not hold");

        let other = unzip(&Package::from_files("", [("SKILL.md", SKILL), ("data/rates.csv", "0")]).unwrap());
        (entries[0], entries[3]) = (other[0].clone(), other[2].clone());
        refused(Package::from_bytes(&zip(&entries)), "signature does not hold");
    }
}
