//! Every link leads somewhere, and the README leads to every page.

use std::fs;

use watchpost_lab::repository;

use super::{
    matches,
    pages::{self, Page},
};

/// The anchors that GitHub makes of a page's headings.
fn anchors(page: &Page) -> Vec<String> {
    let anchor = |heading: &str| {
        let kept = heading.to_lowercase().replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "");
        kept.replace(' ', "-")
    };
    matches("(?m)^#+ (.+)$", &page.prose()).into_iter().map(anchor).collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading_that_exist() {
    let mut broken = Vec::new();
    for page in pages::all() {
        for link in matches(r"\]\(([^)\s]+)\)", &page.prose()).into_iter().filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.path.clone() } else { page.path.with_file_name(file) };
            let has_anchor = || anchors(&Page::read(target.clone())).iter().any(|known| known == anchor);
            if !(target.exists() && (anchor.is_empty() || has_anchor())) {
                broken.push(format!("{}: {link}", page.name()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn every_path_of_the_repository_that_a_page_names_exists() {
    const PATH: &str = r"(?:^|[\s`=])((?:cli|docs|forwarder|functions|infra|shared|tests|\.ci)/[\w./-]*\w)";
    let mut missing = Vec::new();
    // The changelog may name what has gone.
    for page in pages::all().into_iter().filter(|page| page.name() != "CHANGELOG.md") {
        let paths = matches(PATH, &page.text).into_iter().filter(|path| !path.contains("NAME"));
        missing
            .extend(paths.filter(|path| !repository().join(path).exists()).map(|path| (page.name(), path.to_owned())));
    }
    assert!(missing.is_empty(), "{missing:#?}");
}

#[test]
fn the_readme_lists_every_page() {
    let readme = fs::read_to_string(repository().join("README.md")).unwrap();
    for name in pages::all().iter().map(Page::name).filter(|name| name != "README.md") {
        assert!(readme.contains(&format!("]({name})")), "{name}");
    }
}
