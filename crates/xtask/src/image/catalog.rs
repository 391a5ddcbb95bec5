//! What is in each image: Sluice's own, and the applications that the demo and the tests run.

use std::path::Path;

use anyhow::Result;

use super::{Entry, Image};
use crate::process::Run;
use crate::tools::Tools;

const NGINX_CONF: &str = "\
pid /tmp/nginx.pid;
events {}
http {
  access_log off;
  server {
    listen 8080;
    return 200 \"nginx\\n\";
  }
}
";

/// An otherwise empty image around a static program.
pub fn single_binary(name: &str, program: &Path) -> Image {
    let mut image = Image {
        repository: name.into(),
        entrypoint: vec![format!("/{name}")],
        user: 65532,
        ..Image::default()
    };
    image.add(name, Entry::Copy(program.to_owned()));
    image
}

/// The sandbox of every pod, which is xtask itself.
pub fn pause(xtask: &Path) -> Image {
    let arguments = vec!["cluster".into(), "pause".into()];
    Image { tag: Some("1".into()), arguments, ..single_binary("pause", xtask) }
}

pub fn busybox(tools: &Tools) -> Result<Image> {
    let mut image = Image {
        repository: "busybox".into(),
        tag: Some("1".into()),
        arguments: vec!["/bin/sh".into()],
        ..Image::default()
    };
    for applet in tools.command("busybox").arg("--list").read()?.lines() {
        image.add(Path::new("bin").join(applet), Entry::Link("busybox".into()));
    }
    image.add("bin/busybox", Entry::Copy(tools.executable("busybox")));
    image.add("tmp", Entry::Directory { mode: 0o1777 });
    let users = "root:x:0:0::/:/bin/sh\nnginx:x:101:101::/:/bin/sh\nnobody:x:65534:65534::/:/bin/sh\n";
    image.add("etc/passwd", Entry::Text(users.into()));
    image.add("etc/group", Entry::Text("root:x:0:\nnginx:x:101:\nnogroup:x:65534:\n".into()));
    Ok(image)
}

pub fn nginx(tools: &Tools) -> Result<Image> {
    let mut image = application(tools, "nginx", 101)?;
    image.arguments = vec!["-g".into(), "daemon off;".into()];
    image.add("etc/nginx/nginx.conf", Entry::Text(NGINX_CONF.into()));
    image.add("etc/nginx/mime.types", Entry::Copy(tools.debian_root().join("etc/nginx/mime.types")));
    for directory in ["run", "var/lib/nginx", "var/log/nginx"] {
        image.add(directory, Entry::Directory { mode: 0o1777 });
    }
    Ok(image)
}

pub fn prometheus(tools: &Tools) -> Result<Image> {
    let mut image = application(tools, "prometheus", 65534)?;
    for directory in ["prometheus", "var/lib/prometheus"] {
        image.add(directory, Entry::Directory { mode: 0o1777 });
    }
    Ok(image)
}

/// Busybox, and a program with its libraries as the entrypoint.
fn application(tools: &Tools, name: &str, user: u32) -> Result<Image> {
    let (program, path) = (tools.executable(name), format!("/usr/bin/{name}"));
    let mut image = Image {
        repository: name.into(),
        entrypoint: vec![path.clone()],
        arguments: Vec::new(),
        user,
        ..busybox(tools)?
    };
    for (path, library) in tools.libraries(&program)? {
        image.add(path, Entry::Copy(library));
    }
    image.add(path, Entry::Copy(program));
    Ok(image)
}
