/// A compiler for schemas that import `types.proto`. `proto_crate` is the path of `trimaran_proto`.
fn schema_compiler(proto_crate: &str) -> tonic_prost_build::Builder {
    let types = [
        "BlockId", "ClientId", "ClusterId", "DatanodeId", "FsPath", "GenStamp", "InodeId", "Mode", "Name",
        "Timestamp", "VolumeId",
    ];
    types.iter().fold(tonic_prost_build::configure().bytes("."), |compiler, name| {
        compiler.extern_path(format!(".trimaran.types.{name}"), format!("{proto_crate}::{name}"))
    })
}
