use crate::kit::*;

#[tokio::test]
async fn the_home_folder_is_closed_but_for_the_project_and_toolchains() {
    let world = World::new();
    let closed = [".bash_history", "code/other/.env", ".config/app/token", ".local/share/app/db", "dotfiles/zshrc"];
    let open =
        ["code/mine/top", ".nvm/a", "apps/jdk/lib/a", "apps/tool/lib/a", "dotfiles/git", "dotfiles/ignore", "notes/a"];
    for name in closed.iter().chain(&open) {
        world.file(&format!("../home/{name}"), "");
    }
    world.host(
        "cd; mkdir -p code/mine/sub code/other/{bin,lib,.git} apps/{jdk,tool}/bin .local/bin; git init -q code/mine
        touch apps/tool/bin/tool; ln -s ~/apps/tool/bin/tool .local/bin; ln -s dotfiles/zshrc .zshrc
        git config --global include.path dotfiles/git
        git config -f dotfiles/git core.excludesFile '~/dotfiles/ignore'",
    );
    let home = world.home.display();
    let path = format!("{home}/apps/jdk/bin:{home}/.local/bin:{home}/code/other/bin:{home}:/usr/bin:/bin");
    let variables = [("PATH", path), ("XDG_CONFIG_HOME", format!("{home}/.config"))];
    let sandbox = world.sandbox_in("../home/code/mine/sub").host_env(world.env().into_iter().chain(variables));
    let sandbox = sandbox.readable([world.home.join("notes")]);
    for name in closed.iter().chain(&[".zshrc"]) {
        fails(&sandbox, &format!("cat ~/{name}"), DENIED).await;
    }
    assert_eq!(
        passes(&sandbox, &format!("git add ../top; git commit -qm a; cd; cat {}", open.join(" ")))
            .await
            .lines()
            .count(),
        2
    );
}

#[tokio::test]
async fn neither_a_repository_of_dotfiles_nor_a_planted_link_opens_it() {
    let world = World::new();
    world.file("../home/diary/a", "hidden");
    world.host("cd; git init -q; mkdir project");
    let path = format!("{}/project/bin:/usr/bin:/bin", world.home.display());
    let sandbox = world.sandbox_in("../home/project").host_env(world.env().into_iter().chain([("PATH", path)]));
    for plant in ["true", "ln -s ~/diary bin", "rm bin; mkdir bin; ln -s ~/diary/a bin/a"] {
        passes(&sandbox, plant).await;
        fails(&sandbox, "cat ~/diary/a", DENIED).await;
    }
}

#[tokio::test]
async fn a_workspace_that_is_the_home_folder_is_open_but_for_credentials() {
    let world = World::new();
    world.host("cd; touch notes .zsh_history");
    let sandbox = world.sandbox_in("../home");
    passes(&sandbox, "cat notes").await;
    fails(&sandbox, "cat .zsh_history", DENIED).await;
}
